#include "os/small_file.hpp"

#include <fcntl.h>

#include <array>
#include <cerrno>

#include "os/descriptor.hpp"

namespace baton::os {

std::optional<std::string> read_small_file(const std::string& path) {
  constexpr std::size_t kLargest = 256 << 20;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  std::array<char, 1024> block;
  while (true) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count < 0) return std::nullopt;
    if (count == 0) return text;
    if (text.size() >= kLargest) {
      errno = EFBIG;
      return std::nullopt;
    }
    text.append(block.data(), count);
  }
}

}  // namespace baton::os
