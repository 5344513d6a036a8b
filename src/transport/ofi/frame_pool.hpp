#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "transport/ofi/fabric.hpp"
#include "transport/ofi/frame.hpp"

namespace baton::transport::ofi {

// Registered room for one frame.
struct FrameBuffer : Operation {
  std::byte* data = nullptr;
  void* descriptor = nullptr;
  std::size_t size = 0;  // of what it holds
  std::uint32_t flags = 0;
};

// Owns every FrameBuffer. It grows to the most that were ever in use at once, which the links' windows bound.
class FramePool {
 public:
  explicit FramePool(Fabric& fabric) : fabric_(fabric) {}

  FrameBuffer& take();
  void give_back(FrameBuffer& buffer) { free_.push_back(&buffer); }
  // The memory stays, but is of no more use.
  void unregister() {
    for (Slab& slab : slabs_) slab.registered = {};
  }

 private:
  struct Slab {
    std::unique_ptr<std::byte[]> memory;
    Fabric::Registered registered;
  };

  Fabric& fabric_;
  std::vector<Slab> slabs_;
  std::deque<FrameBuffer> buffers_;
  std::vector<FrameBuffer*> free_;  // the warmest is last
};

}  // namespace baton::transport::ofi
