#include "transport/shm/segment.hpp"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "os/memory_file.hpp"

namespace baton::transport::shm {
namespace {

struct Header {
  std::atomic<std::uint64_t> allocated;  // bytes given out as ranges
};

constexpr std::size_t kPairStride = os::round_up(sizeof(Pair), os::kMappingAlignment);

// How many pairs there are among the first `members`, each one's pair with itself included.
constexpr std::uint64_t pairs_among(std::uint64_t members) { return members * (members + 1) / 2; }

static_assert(sizeof(Pair::mailbox) == os::kCacheLine);
static_assert(sizeof(Pair) == 20 << 10);
static_assert(sizeof(Claim) == kApart);

}  // namespace

Segment::Segment(os::Descriptor file, int members)
    : file_(std::move(file)),
      members_(members),
      lane_bits_(std::bit_width(std::clamp(64U / members, 1U, unsigned{kMostLanes})) - 1),
      member_stride_(sizeof(Member) + os::round_up(knock_words() * sizeof(std::uint64_t), kApart)) {
  const std::size_t stores_offset = os::round_up(kApart + members * member_stride_, os::kMappingAlignment);
  pairs_offset_ = os::round_up(stores_offset + members * sizeof(Store), os::kMappingAlignment);
  annexes_offset_ = pairs_offset_ + pairs_among(members) * lanes() * kPairStride;
  ranges_offset_ = annexes_offset_ + members * kAnnexSize;
  os::grow_memory_file(file_, ranges_offset_);
  mapping_ = os::Mapping(file_, 0, pairs_offset_);
  stores_ = reinterpret_cast<Store*>(mapping_.data() + stores_offset);
}

os::Mapping Segment::map_pair(int one, int other, int lane) const {
  const auto [low, high] = std::minmax(one, other);
  return {file_, pairs_offset_ + (lane * pairs_among(members_) + pairs_among(high) + low) * kPairStride, sizeof(Pair)};
}

SharedRange Segment::allocate(std::size_t size) {
  size = os::round_up(std::max<std::size_t>(size, 1), os::kMappingAlignment);
  auto& allocated = reinterpret_cast<Header*>(mapping_.data())->allocated;
  const SharedRange range{ranges_offset_ + allocated.fetch_add(size, std::memory_order_relaxed), size};
  os::grow_memory_file(file_, range.offset + range.size);
  return range;
}

void Segment::free(SharedRange range) {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(range.offset),
            static_cast<off_t>(range.size));
}

}  // namespace baton::transport::shm
