#include "transport/shm/claim_pool.hpp"

namespace baton::transport::shm {

std::uint32_t ClaimPool::open() {
  const os::Hold hold(lock_);
  if (free_.empty() && --opens_until_collect_ == 0) collect();
  if (free_.empty()) return untouched_ < kClaims ? untouched_++ : kNoClaim;
  const std::uint32_t index = free_.back();
  free_.pop_back();
  return index;
}

void ClaimPool::put_back(std::uint32_t index) {
  const os::Hold hold(lock_);
  if (index != kNoClaim) free_.push_back(index);
}

void ClaimPool::retire(std::uint32_t index) {
  const os::Hold hold(lock_);
  retired_.push_back(index);
}

void ClaimPool::collect() {
  std::erase_if(retired_, [&](std::uint32_t index) {
    if (store_.claims[index].phase.load(std::memory_order_acquire) != Claim::Phase::kReleased) return false;
    free_.push_back(index);
    return true;
  });
  for (const std::uint32_t index : free_) {  // the packet that names a claim publishes these stores
    Claim& claim = store_.claims[index];
    claim.phase.store(Claim::Phase::kOpen, std::memory_order_relaxed);
    claim.moved.store(0, std::memory_order_relaxed);
    claim.next.store(0, std::memory_order_relaxed);
  }
  opens_until_collect_ = free_.size() >= kLeastBatch ? 1 : kLeastBatch + retired_.size() / 16;
}

}  // namespace baton::transport::shm
