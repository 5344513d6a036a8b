#include "communicator/group.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace baton::communicator {
namespace {

constexpr int kPeers = 300;

void expect_lookups(const Group& group, const std::vector<PeerId>& members) {
  ASSERT_EQ(group.size(), std::ssize(members));
  for (int rank = 0; rank < group.size(); ++rank) ASSERT_EQ(group.peer(rank), members[rank]);
  for (PeerId peer = 0; peer < kPeers; ++peer) {
    const auto found = std::ranges::find(members, peer);
    ASSERT_EQ(group.rank_of(peer), found == members.end() ? kNoRank : found - members.begin());
  }
  EXPECT_TRUE(std::ranges::equal(group.members(), members));
}

TEST(Group, FindsEvenlySpacedMembers) {
  for (const int stride : {-7, -1, 1, 2, 7}) {
    std::vector<PeerId> members;
    for (int size = 0; size < 20; ++size) {
      expect_lookups(Group(members), members);
      expect_lookups(Group(150, stride, size), members);
      members.push_back(150 + size * stride);
    }
  }
}

TEST(Group, FindsMembersInAnyOrder) {
  std::mt19937 random(1);
  std::vector<PeerId> peers(kPeers);
  std::iota(peers.begin(), peers.end(), 0);
  for (int size = 0; size <= kPeers; size += 1 + size / 10) {
    std::ranges::shuffle(peers, random);
    const std::vector<PeerId> members(peers.begin(), peers.begin() + size);
    expect_lookups(Group(members), members);
  }
}

TEST(Group, ARangeOfAnySizeIsFree) {
  const Group group(0, 2, 1'000'000'000);
  EXPECT_EQ(group.rank_of(1'999'999'998), 999'999'999);
}

}  // namespace
}  // namespace baton::communicator
