#pragma once

#include <cstdint>
#include <vector>

#include "os/lock.hpp"
#include "transport/shm/segment.hpp"

namespace baton::transport::shm {

inline constexpr std::uint32_t kNoClaim = ~std::uint32_t{0};

// Hands out this member's Claims. One is reused only after both sides have let go of it, so neither can meet a later
// message's state in it.
class ClaimPool {
 public:
  explicit ClaimPool(Store& store) : store_(store) {}

  // An open claim with nothing moved, or kNoClaim when all are in use.
  std::uint32_t open();
  // Undoes open(), when no peer has heard of the claim.
  void put_back(std::uint32_t index);
  // The sender has finished with it.
  void retire(std::uint32_t index);

 private:
  // Released claims are looked for in batches, so that their cache misses overlap.
  static constexpr std::size_t kLeastBatch = 32;

  void collect();

  Store& store_;
  os::Lock lock_;
  std::uint32_t untouched_ = 0;
  std::size_t opens_until_collect_ = kLeastBatch;
  std::vector<std::uint32_t> retired_;
  std::vector<std::uint32_t> free_;
};

}  // namespace baton::transport::shm
