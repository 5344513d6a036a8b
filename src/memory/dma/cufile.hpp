// NVIDIA's GPUDirect Storage, which is loaded on first need.
#pragma once

#include <span>
#include <string>

#include "memory/dma/mover.hpp"

namespace baton::memory::cuda {
class Context;
}

namespace baton::memory::dma {

// A descriptor with O_DIRECT, made known to cuFile. Any thread may use it.
class CuFile {
 public:
  // Throws an Error that says why cuFile could not move its data directly.
  CuFile(int descriptor, cuda::Context& gpu);
  CuFile(const CuFile&) = delete;
  CuFile& operator=(const CuFile&) = delete;
  ~CuFile();

  // Blocks. Returns a count, or minus an errno.
  [[nodiscard]] std::int64_t move(cuda::Context& gpu, Direction direction, Offset offset,
                                  std::span<std::byte> memory) const;

 private:
  void* handle_ = nullptr;
};

}  // namespace baton::memory::dma
