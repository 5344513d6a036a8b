#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "os/descriptor.hpp"

namespace baton::os {

inline constexpr std::size_t kCacheLine = 64;
// A multiple of the page size on every supported machine.
inline constexpr std::size_t kMappingAlignment = 64 << 10;

constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Owns one shared, writable mapping of a file. A forked child does not inherit it.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Descriptor& file, std::uint64_t offset, std::size_t size);
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace baton::os
