#include "communicator/group.hpp"

#include <bit>

namespace baton::communicator {
namespace {

// Appends the members of `group` that are in `other`, or those that are not.
void select(const Group& group, const Group& other, bool in_other, std::vector<PeerId>& selected) {
  for (int rank = 0; rank < group.size(); ++rank) {
    if (other.contains(group.peer(rank)) == in_other) selected.push_back(group.peer(rank));
  }
}

}  // namespace

Group::Group(std::span<const PeerId> members)
    : first_(members.empty() ? 0 : members[0]),
      stride_(members.size() > 1 ? members[1] - members[0] : 1),
      size_(static_cast<int>(members.size())) {
  for (int rank = 2; rank < size_ && stride_ != 0; ++rank) {
    if (members[rank] - members[rank - 1] != stride_) stride_ = 0;
  }
  if (stride_ != 0) return;
  listed_.assign(members.begin(), members.end());
  buckets_.assign(std::bit_ceil(2 * members.size()), kNoRank);
  for (int rank = 0; rank < size_; ++rank) buckets_[bucket_of(members[rank])] = rank;
}

// The bucket that holds the peer's rank, or the empty one where it would go.
std::size_t Group::bucket_of(PeerId peer) const {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::size_t bucket = peer * kGoldenRatio >> (64 - std::countr_zero(buckets_.size()));
  while (buckets_[bucket] != kNoRank && listed_[buckets_[bucket]] != peer)
    bucket = (bucket + 1) & (buckets_.size() - 1);
  return bucket;
}

int Group::search(PeerId peer) const {
  if (stride_ == 0) return buckets_[bucket_of(peer)];
  const int rank = (peer - first_) / stride_;
  return (peer - first_) % stride_ == 0 && rank >= 0 && rank < size_ ? rank : kNoRank;
}

std::span<const PeerId> Group::members() const {
  const os::Guard guard(listing_);
  listed_.reserve(size_);
  for (auto rank = static_cast<int>(listed_.size()); rank < size_; ++rank) listed_.push_back(peer(rank));
  return listed_;
}

Likeness compare(const Group& left, const Group& right) {
  if (&left == &right) return Likeness::kIdentical;
  if (left.size() != right.size()) return Likeness::kDifferent;
  Likeness likeness = Likeness::kIdentical;
  for (int rank = 0; rank < left.size(); ++rank) {
    const int other = right.rank_of(left.peer(rank));
    if (other == kNoRank) return Likeness::kDifferent;
    if (other != rank) likeness = Likeness::kReordered;
  }
  return likeness;
}

GroupRef include(const Group& group, std::span<const int> ranks) {
  std::vector<PeerId> members;
  members.reserve(ranks.size());
  for (const int rank : ranks) members.push_back(group.peer(rank));
  return os::make_ref<Group>(members);
}

GroupRef exclude(const Group& group, std::span<const int> ranks) { return subtract(group, *include(group, ranks)); }

GroupRef unite(const Group& left, const Group& right) {
  std::vector<PeerId> members;
  select(left, left, true, members);
  select(right, left, false, members);
  return os::make_ref<Group>(members);
}

GroupRef intersect(const Group& left, const Group& right) {
  std::vector<PeerId> members;
  select(left, right, true, members);
  return os::make_ref<Group>(members);
}

GroupRef subtract(const Group& left, const Group& right) {
  std::vector<PeerId> members;
  select(left, right, false, members);
  return os::make_ref<Group>(members);
}

}  // namespace baton::communicator
