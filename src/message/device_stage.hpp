#pragma once

#include <atomic>
#include <optional>

#include "memory/cuda/context.hpp"
#include "os/mapping.hpp"
#include "transport/shm/segment.hpp"

namespace baton::message {

// Shared memory through which one rank pipes device data to another that cannot map it. A side whose buffer is on a
// GPU pins it, so that a copy engine fills or drains one slot while the other side works on the next.
class DeviceStage {
 public:
  static constexpr std::size_t kSlotSize = 512 << 10;
  static constexpr std::uint32_t kSlots = 4;
  static constexpr std::size_t kSize = kSlots * kSlotSize + os::kMappingAlignment;

  DeviceStage(transport::shm::Segment& segment, transport::shm::SharedRange range)
      : range_(range), mapping_(segment.map(range)) {}
  DeviceStage(const DeviceStage&) = delete;
  DeviceStage& operator=(const DeviceStage&) = delete;
  ~DeviceStage() {
    if (pinned_ && pinner_->alive()) memory::cuda::find_driver()->unpin(mapping_.data());
  }

  [[nodiscard]] transport::shm::SharedRange range() const { return range_; }
  [[nodiscard]] std::byte* data(std::uint32_t slot) const { return mapping_.data() + slot * kSlotSize; }

  // For the sender.
  [[nodiscard]] std::optional<std::uint32_t> free_slot() const {
    for (std::uint32_t slot = 0; slot < kSlots; ++slot) {
      if (!in_use(slot).load(std::memory_order_acquire)) return slot;  // pairs with give_back()
    }
    return std::nullopt;
  }
  void occupy(std::uint32_t slot) { in_use(slot).store(true, std::memory_order_relaxed); }
  void give_back(std::uint32_t slot) { in_use(slot).store(false, std::memory_order_release); }

  // The sender's GPU stores the number of a copy here when it has finished, so that the other rank learns of it even
  // while the sender computes. Copies that are kReceipts apart share a word.
  static constexpr std::uint32_t kReceipts = 1024;
  [[nodiscard]] std::atomic<std::uint32_t>& receipt(std::uint32_t number) const {
    return reinterpret_cast<std::atomic<std::uint32_t>*>(data(kSlots) +
                                                         kSlots * transport::shm::kApart)[number % kReceipts];
  }
  [[nodiscard]] bool has_finished(std::uint32_t number) const {
    return static_cast<std::int32_t>(receipt(number).load(std::memory_order_acquire) - number) >= 0;
  }

  // Whether GPUs can reach it at the same address, which CUDA does not promise. That ends when the context that pinned
  // it does.
  bool pin(memory::cuda::Context& context) {
    if (pinner_ != &context && (pinner_ == nullptr || !pinner_->alive())) {
      const memory::cuda::Current current(context);
      pinner_ = &context;
      pinned_ = memory::cuda::driver().pin(mapping_.data(), kSize, memory::cuda::kPinnedForAllContexts) ==
                memory::cuda::Result::kSuccess;
      void* address = nullptr;
      if (pinned_) memory::cuda::driver().pinned_address(&address, mapping_.data(), 0);
      reachable_ = address == mapping_.data();
    }
    return reachable_;
  }

 private:
  [[nodiscard]] std::atomic<bool>& in_use(std::uint32_t slot) const {
    return *reinterpret_cast<std::atomic<bool>*>(data(kSlots) + slot * transport::shm::kApart);
  }

  transport::shm::SharedRange range_;
  os::Mapping mapping_;
  memory::cuda::Context* pinner_ = nullptr;
  bool pinned_ = false;
  bool reachable_ = false;
};

}  // namespace baton::message
