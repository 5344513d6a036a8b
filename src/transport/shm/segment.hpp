// What lies where in the memory that a group of processes shares. All zeros is the initial state of everything here,
// so members start without meeting, and pages that nobody uses are never allocated.
//
//   header | a Member for each | a Store for each | a Pair for each two and lane | an annex for each | ranges allocated
//   later
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "os/descriptor.hpp"
#include "os/mapping.hpp"

namespace baton::transport::shm {

// Processors fetch lines in twos, so what two cores write is kept this far apart.
inline constexpr std::size_t kApart = 2 * os::kCacheLine;

// One packet. `stamp` is stored last, with release, and tells the reader that the rest is there; see channel.hpp.
struct alignas(32) Slot {
  static constexpr std::size_t kPayload = 16;

  std::atomic<std::uint32_t> stamp;
  std::int32_t tag;
  std::uint64_t context;
  std::array<std::byte, kPayload> payload;
};

inline constexpr std::uint32_t kRingSlots = 256;
inline constexpr std::size_t kOfferSlots = 32;
using OfferWords = std::array<std::atomic<std::uint32_t>, kOfferSlots>;

// What two members share in one lane. Index 0 is for packets from the lower-numbered one.
struct Pair {
  struct Direction {
    alignas(kApart) std::atomic<std::uint32_t> ring_read;  // ring slots that the reader has finished with
    alignas(kApart) std::atomic<bool> watched;  // the reader polls this direction, so the writer need not knock
    alignas(kApart) OfferWords offers;          // the reader's offers; see message/speculation.hpp
  };

  // The reader keeps changing this and the writer times fetching it. Nothing else is near, so no prefetcher brings it.
  struct alignas(1024) Beacon {
    std::array<std::byte, 512> spacing;
    std::atomic<std::uint32_t> packets_read;
  };

  // One line for both directions: a reply is written to the line that its writer has just fetched.
  alignas(kApart) std::array<Slot, 2> mailbox;
  std::array<Direction, 2> directions;
  alignas(2048) std::array<Beacon, 2> beacons;
  alignas(4096) std::array<std::array<Slot, kRingSlots>, 2> rings;
};

enum class Sleep : std::uint32_t { kAwake, kUntilPacket, kUntilPacketOrRoom };

// What a member tells all the others. A bit for each Seat follows, set by one that knocks.
struct Member {
  alignas(kApart) std::atomic<Sleep> sleep;
  std::atomic<std::int32_t> pid;  // stored with release after the next three; 0 until the member has joined
  std::uint64_t doorbell;
  std::uint64_t cookie;          // a random number
  std::uint64_t cookie_address;  // where the member keeps it, which proves that `pid` means the same to the reader
  alignas(kApart) std::atomic<std::uint32_t> waiting;  // its threads that are inside a waiting call
};

// Where the two sides of one large or synchronous message settle who moves what. The sender owns it.
struct Claim {
  enum class Phase : std::uint32_t {
    kOpen,       // leaves this phase by compare-and-swap only
    kAccepted,   // the receiver matched the envelope
    kPaired,     // the sender paired it with an offer first
    kCancelled,  // by the sender
    kReleased,   // the receiver will not look again, so the sender may reuse the claim
  };

  std::atomic<Phase> phase;
  std::atomic<std::uint64_t> moved;                         // bytes copied directly, added with release
  alignas(os::kCacheLine) std::atomic<std::uint64_t> next;  // the first byte that nobody has claimed
};

struct BlockClass {
  std::uint32_t size;
  std::uint32_t count;
};
inline constexpr std::array<BlockClass, 6> kBlockClasses{
    {{128, 1024}, {1 << 10, 256}, {4 << 10, 128}, {16 << 10, 64}, {64 << 10, 48}, {128 << 10, 16}}};
inline constexpr std::size_t kLargestBlock = kBlockClasses.back().size;
inline constexpr std::size_t kMostBlocksInClass = kBlockClasses.front().count;

// Where each class starts in Store::blocks; the last entry is the total.
inline constexpr auto kBlockClassStart = [] {
  std::array<std::size_t, kBlockClasses.size() + 1> start{};
  for (std::size_t index = 0; index < kBlockClasses.size(); ++index) {
    start[index + 1] = start[index] + std::size_t{kBlockClasses[index].size} * kBlockClasses[index].count;
  }
  return start;
}();

inline constexpr std::uint32_t kClaims = 1 << 15;

// What one member lends to the others.
struct Store {
  // Whoever finishes with a block flips its byte here. The owner only reads them, and only when it runs short.
  std::array<std::array<std::atomic<std::uint8_t>, kMostBlocksInClass>, kBlockClasses.size()> returns;
  alignas(os::kMappingAlignment) std::array<std::byte, kBlockClassStart.back()> blocks;
  std::array<Claim, kClaims> claims;
};

// Each member has this much for higher layers, at a place that the others can find without asking.
inline constexpr std::size_t kAnnexSize = 16 << 20;

// Part of a segment that a member allocated. Plain data, so it can be sent to the others.
struct SharedRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// Two members have several independent channels, so that their threads need not take turns.
inline constexpr int kMostLanes = 8;
struct Seat {
  int member;
  int lane = 0;
};

// One member's view of a segment.
class Segment {
 public:
  Segment(os::Descriptor file, int members);

  [[nodiscard]] const os::Descriptor& file() const { return file_; }
  [[nodiscard]] int members() const { return members_; }
  // A power of two: as many as keep all seats in one word of knocks. Members that are many have few threads each.
  [[nodiscard]] int lanes() const { return 1 << lane_bits_; }
  [[nodiscard]] int index_of(Seat seat) const { return seat.member << lane_bits_ | seat.lane; }
  [[nodiscard]] Seat seat_at(int index) const { return {index >> lane_bits_, index & (lanes() - 1)}; }
  [[nodiscard]] Member& member(int index) const {
    return *reinterpret_cast<Member*>(mapping_.data() + kApart + index * member_stride_);
  }
  [[nodiscard]] std::atomic<std::uint64_t>* knocks(int index) const {
    return reinterpret_cast<std::atomic<std::uint64_t>*>(&member(index) + 1);
  }
  [[nodiscard]] std::size_t knock_words() const { return (members_ + 63) / 64; }
  [[nodiscard]] Store& store(int index) const { return stores_[index]; }
  [[nodiscard]] os::Mapping map_pair(int one, int other, int lane) const;
  [[nodiscard]] os::Mapping map_annex(int index) const {
    return map({annexes_offset_ + index * kAnnexSize, kAnnexSize});
  }

  // A range is zero-filled and takes memory only where it is touched. Offsets are never reused.
  SharedRange allocate(std::size_t size);
  [[nodiscard]] os::Mapping map(SharedRange range) const { return {file_, range.offset, range.size}; }
  void free(SharedRange range);

 private:
  os::Descriptor file_;
  int members_;
  int lane_bits_;
  std::size_t member_stride_;
  std::uint64_t pairs_offset_;
  std::uint64_t annexes_offset_;
  std::uint64_t ranges_offset_;
  os::Mapping mapping_;  // the header, Members and Stores
  Store* stores_;
};

}  // namespace baton::transport::shm
