#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "message/label.hpp"
#include "os/counted.hpp"
#include "os/lock.hpp"

namespace baton::communicator {

using message::PeerId;

inline constexpr int kNoRank = -1;

// Distinct processes in an order. Immutable. Evenly spaced members take no memory, and both lookups are O(1).
class Group : public os::Counted {
 public:
  Group(PeerId first, int stride, int size) : first_(first), stride_(size > 1 ? stride : 1), size_(size) {}
  explicit Group(std::span<const PeerId> members);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] PeerId peer(int rank) const { return stride_ != 0 ? first_ + rank * stride_ : listed_[rank]; }
  // kNoRank for a process that is not a member.
  [[nodiscard]] int rank_of(PeerId peer) const {
    if (stride_ != 1) return search(peer);
    return static_cast<unsigned>(peer - first_) < static_cast<unsigned>(size_) ? peer - first_ : kNoRank;
  }
  [[nodiscard]] bool contains(PeerId peer) const { return rank_of(peer) != kNoRank; }
  // Lists evenly spaced members too, on first use.
  [[nodiscard]] std::span<const PeerId> members() const;

 private:
  [[nodiscard]] int search(PeerId peer) const;
  [[nodiscard]] std::size_t bucket_of(PeerId peer) const;

  PeerId first_ = 0;
  int stride_ = 0;  // 0 where the members are listed
  int size_ = 0;
  mutable os::Lock listing_;
  mutable std::vector<PeerId> listed_;
  std::vector<int> buckets_;  // the ranks of listed members, hashed by peer; a power of two, at most half full
};

using GroupRef = os::Ref<const Group>;

enum class Likeness : std::uint8_t { kIdentical, kReordered, kDifferent };

Likeness compare(const Group& left, const Group& right);

// `ranks` are valid and distinct.
GroupRef include(const Group& group, std::span<const int> ranks);
GroupRef exclude(const Group& group, std::span<const int> ranks);

// Each keeps the order of `left`; a union continues in the order of `right`.
GroupRef unite(const Group& left, const Group& right);
GroupRef intersect(const Group& left, const Group& right);
GroupRef subtract(const Group& left, const Group& right);

}  // namespace baton::communicator
