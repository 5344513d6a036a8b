#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "api/clique/clique.hpp"
#include "memory/cuda/sharing.hpp"

namespace baton::clique {

// Device memory of each rank of a group, which all the others have mapped. Each rank's has a slot for every rank.
class Arena {
 public:
  // A collective. Null on every rank unless all share a machine, have the room, and can map each other.
  static std::shared_ptr<const Arena> open(Clique& clique, memory::cuda::Context& context,
                                           const collective::Name& name);

  [[nodiscard]] std::size_t slot_size() const { return slot_size_; }
  [[nodiscard]] std::byte* slot(int owner, int index) const { return starts_[owner] + index * slot_size_; }
  // Whether every rank has the kernels.
  [[nodiscard]] bool can_reduce() const { return can_reduce_; }
  // Shorter collectives are better off passing through the host.
  [[nodiscard]] std::size_t least_bytes() const { return least_bytes_; }

  // Slots start at multiples of this.
  static constexpr std::size_t kAlignment = 256;

 private:
  class Memory;
  struct Offer;

  std::byte* reach(memory::cuda::Context& context, const Offer& own, const Offer& offer);

  std::size_t slot_size_ = 0;
  std::size_t least_bytes_ = 0;
  bool can_reduce_ = true;
  std::vector<std::byte*> starts_;
  std::vector<std::shared_ptr<const Memory>> in_this_process_;
  std::vector<std::unique_ptr<memory::cuda::Import>> imports_;
};

}  // namespace baton::clique
