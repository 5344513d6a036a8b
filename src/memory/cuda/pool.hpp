#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace baton::memory::cuda {

class Context;
class Pool;

// Owns memory from a Pool. No work on it may be in flight when it goes.
class Block {
 public:
  Block() = default;
  Block(Block&& other) noexcept { swap(other); }
  Block& operator=(Block&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Block();

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  friend class Pool;
  Block(Pool* pool, std::byte* data, std::size_t size) : pool_(pool), data_(data), size_(size) {}
  void swap(Block& other) {
    std::swap(pool_, other.pool_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  Pool* pool_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

// Keeps device or pinned memory for reuse, since allocating takes milliseconds and freeing waits for the whole GPU.
// Blocks are found by size. Giving one back never calls the driver: take() frees the oldest idle blocks beyond
// BATON_GPU_POOL bytes, and all of them when memory runs out.
class Pool {
 public:
  enum class Memory : std::uint8_t { kDevice, kPinned };

  Pool(const Context& context, Memory memory) : context_(context), memory_(memory) {}

  Block take(std::size_t size);

 private:
  friend class Block;
  struct Idle {
    std::byte* data;
    std::size_t size;
  };

  void give_back(Idle block);
  void trim_to(std::size_t bytes);

  const Context& context_;
  Memory memory_;
  std::mutex mutex_;
  std::vector<Idle> idle_;  // oldest first
  std::size_t idle_bytes_ = 0;
};

}  // namespace baton::memory::cuda
