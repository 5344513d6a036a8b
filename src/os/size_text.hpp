#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace baton::os {

// A whole number from 0, with an optional k, m or g for powers of 1024. The text is in lower case.
std::optional<std::int64_t> parse_size(std::string_view word);

}  // namespace baton::os
