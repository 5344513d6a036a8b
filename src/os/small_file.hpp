#pragma once

#include <optional>
#include <string>

namespace baton::os {

// The whole of a file such as those in /proc and /sys; nothing, with errno set, if it cannot be read or is
// over 256 MiB.
std::optional<std::string> read_small_file(const std::string& path);

}  // namespace baton::os
