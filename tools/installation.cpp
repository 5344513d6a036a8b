#include "installation.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include "os/error.hpp"

namespace baton {

std::string installation_root() {
  std::array<char, PATH_MAX> buffer;
  const ssize_t size = readlink("/proc/self/exe", buffer.data(), buffer.size());
  if (size < 0) fail_with_errno("cannot find Baton's own files through /proc/self/exe");
  const std::string_view program(buffer.data(), size);
  const std::string_view folder = program.substr(0, program.rfind('/'));
  return std::string(folder.substr(0, folder.rfind('/')));
}

}  // namespace baton
