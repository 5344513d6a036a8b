// Symbolic links, by which /proc and /sys say what belongs to what.
#pragma once

#include <unistd.h>

#include <climits>
#include <string>

namespace baton::os {

// Empty if there is no such link.
inline std::string link_target(const std::string& link) {
  std::string target(PATH_MAX, '\0');
  const ssize_t length = readlink(link.c_str(), target.data(), target.size());
  target.resize(length < 0 ? 0 : length);
  return target;
}

// The last part of that.
inline std::string name_behind(const std::string& link) {
  const std::string target = link_target(link);
  return target.substr(target.rfind('/') + 1);
}

}  // namespace baton::os
