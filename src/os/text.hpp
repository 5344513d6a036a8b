// Reading the short texts of command lines, variables and kernel files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace baton::os {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// The pieces between any of the separators, without the empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// A decimal integer with nothing but blanks around it.
std::optional<std::int64_t> parse_integer(std::string_view text);

}  // namespace baton::os
