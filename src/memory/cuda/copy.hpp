// Copies to, from and within device memory.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "memory/cuda/context.hpp"
#include "memory/cuda/view.hpp"

namespace baton::memory::cuda {

// The tree of a View, kept where whatever follows it can read it.
class Tree {
 public:
  Tree(Context& context, std::vector<std::int64_t> words);

  [[nodiscard]] const std::int64_t* words() const {
    return words_.empty() ? reinterpret_cast<const std::int64_t*>(on_device_.data()) : words_.data();
  }

 private:
  std::vector<std::int64_t> words_;  // only where there are no kernels
  Block on_device_;
};

// The program's data in device memory.
struct Array {
  Context* context = nullptr;
  Allocation allocation;  // of its first byte; `shareable` only if all its bytes are there
  View view;
  std::shared_ptr<const Tree> tree;

  // Contiguous data. Throws unless it is live device memory.
  static Array of(const std::byte* data, std::size_t size);
  // Data from `lowest` to `highest`, both included. Scattered data may lie in several allocations.
  static Array of(const View& view, const std::byte* lowest, const std::byte* highest);
};

// Queues a copy. The context is current, and can reach both sides: host memory is pinned or both are contiguous.
void enqueue_copy(Context& context, StreamHandle stream, const Cursor& to, const Cursor& from, std::size_t bytes);

// The same, always by a kernel.
void enqueue_copy_kernel(const Kernels& kernels, StreamHandle stream, const Cursor& to, const Cursor& from,
                         std::size_t bytes);

// Queues a kernel with enough threads for `items` pieces of work.
void enqueue_kernel(FunctionHandle kernel, StreamHandle stream, void* job, std::size_t items);

// These take any host memory, and have finished when they return.
void download(const Array& from, std::size_t offset, std::span<std::byte> to);
void upload(std::span<const std::byte> from, const Array& to, std::size_t offset);
// Both are in the same context.
void copy(const Array& from, const Array& to, std::size_t bytes);

}  // namespace baton::memory::cuda
