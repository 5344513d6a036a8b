// What the experiment runs on.
#pragma once

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "bench/dma/command.hpp"
#include "memory/dma/queue.hpp"

namespace baton::bench::dma {

using memory::dma::End;

// A stretch of memory or of storage.
class Side {
 public:
  // `origin` is "main", or one of the allocator's. Throws if there is no such memory.
  static Side in_memory(const std::string& origin, std::size_t size);
  // A new file that has no name, or the device. This alone decides what may be written.
  static Side in_storage(const Options& options);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool is_storage() const { return file_ != nullptr; }
  [[nodiscard]] bool writable() const { return writable_; }
  [[nodiscard]] End at(std::size_t offset) const {
    return {file_, reinterpret_cast<std::uint64_t>(block_.get()) + offset};
  }

  // Its first bytes, by the ordinary way. Only memory is stored to.
  [[nodiscard]] std::vector<std::byte> load(std::size_t size) const;
  void store(const std::vector<std::byte>& bytes) const;

 private:
  std::string name_;
  std::size_t size_ = 0;
  bool writable_ = true;
  std::shared_ptr<memory::dma::File> file_;
  memory::device::Block block_;
};

// Threads that write main memory, past the caches, for as long as this lives.
class Writers {
 public:
  explicit Writers(int count);

 private:
  std::atomic<int> started_{0};
  std::vector<std::jthread> threads_;
};

}  // namespace baton::bench::dma
