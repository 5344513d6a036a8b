// Ordered packets between two members, in both directions.
//
// A packet goes into the pair's mailbox line if the one before it there is known to have been read, and otherwise into
// a ring. Packets are numbered, so the reader knows which of the two places holds the next. Every packet tells the
// other side how far its mailbox has been read; a conversation thus stays on the one line.
//
// A payload that is a little too long for a slot runs on over the second slot of a line of the ring, stamp and all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "datatype/buffer.hpp"
#include "os/relaxed.hpp"
#include "os/sanitizer.hpp"
#include "transport/packet.hpp"
#include "transport/shm/cross_memory.hpp"
#include "transport/shm/line_timer.hpp"
#include "transport/shm/port.hpp"

namespace baton::transport::shm {

// memcpy for at most 16 bytes, with no call.
[[gnu::always_inline]] inline void copy_few(std::byte* to, const std::byte* from, std::size_t size) {
  if (size >= 8) [[likely]] {
    std::memcpy(to, from, 8);
    std::memcpy(to + size - 8, from + size - 8, 8);
  } else if (size >= 4) {
    std::memcpy(to, from, 4);
    std::memcpy(to + size - 4, from + size - 4, 4);
  } else if (size > 0) {
    to[0] = from[0];
    to[size - 1] = from[size - 1];
    to[size / 2] = from[size / 2];
  }
}

// One thread at a time uses a channel, except where a function says otherwise.
class Channel {
 public:
  static constexpr std::size_t kLargestPayload = kLargestBlock;

  Channel(Port& port, Seat seat);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // Sends bytes [offset, offset + size) of a buffer, or returns false if there is no room. Unless told which stores
  // to use, it picks them.
  [[gnu::always_inline]] bool try_send(Header header, const datatype::Buffer& buffer, std::size_t offset,
                                       std::size_t size, std::optional<memory::Stores> stores = std::nullopt) {
    if (size > Slot::kPayload || !buffer.plain())
      return try_send_packed(header, datatype::Buffer(buffer), offset, size, stores);
    Slot* slot = free_slot();
    if (slot == nullptr) return false;
    copy_few(slot->payload.data(), buffer.base + offset, size);
    publish(*slot, header, size);
    return true;
  }
  [[gnu::always_inline]] bool try_send(Header header, const datatype::Buffer& buffer) {
    return try_send(header, buffer, 0, buffer.bytes);
  }
  bool try_send(Header header, std::span<const std::byte> payload) {
    return try_send(header, datatype::host_bytes(payload.data(), payload.size()), 0, payload.size());
  }
  bool has_room(std::size_t size) {
    return free_slot() != nullptr && blocks_.can_lend(BlockPool::class_for(size), loans_);
  }

  // Whether there is no room although this peer is not to blame: others, which may be computing, hold the blocks.
  bool starved_of(std::size_t size) {
    return !blocks_.has_lent(BlockPool::class_for(size), loans_) && free_slot() != nullptr && !has_room(size);
  }

  // The slot of the next packet, or null. Any thread may call this as a hint.
  [[nodiscard, gnu::always_inline]] const Slot* next() const {
    const std::uint32_t number = read_ & kNumberMask;
    const std::uint32_t position = ring_read_;
    const Slot* in_ring = &ring_in_[position % kRingSlots];
    if ((in_ring->stamp.load(std::memory_order_acquire) & kIdentityMask) == (number | lap_of(position))) return in_ring;
    const bool in_mailbox =
        (mailbox_in_->stamp.load(std::memory_order_acquire) & kIdentityMask) == (number | (mailbox_read_ ^ kLap));
    return in_mailbox ? mailbox_in_ : nullptr;
  }

  void prefetch_replies() const {
    __builtin_prefetch(mailbox_in_);
    __builtin_prefetch(&ring_in_[ring_read_ % kRingSlots]);
    __builtin_prefetch(&ring_in_[(ring_read_ + 1) % kRingSlots]);
    memory::prefetch_for_writing(&out_.offers);
  }
  // Spins for a microsecond or two, and returns whether a packet came. Any thread may call it.
  bool await_briefly();

  [[nodiscard, gnu::always_inline]] Packet open(const Slot& slot) const {
    os::note_order_through_peers(&port_);
    const std::uint32_t stamp = slot.stamp.load(std::memory_order_relaxed);
    const Header header{static_cast<std::uint8_t>(stamp >> kTypeShift), slot.tag, slot.context};
    if (length_in(stamp) != kInBlock) return {header, {payload_of(slot), length_in(stamp)}};
    const BlockPayload payload = block_in(slot);
    return {header, {blocks_.data(payload.block), payload.size}};
  }

  [[gnu::always_inline]] void consume(const Slot& slot) {
    const std::uint32_t stamp = slot.stamp.load(std::memory_order_relaxed);
    if (length_in(stamp) == kInBlock) finish_block(slot);
    mailbox_acknowledged_ = stamp >> 1 & kLap;
    const std::uint32_t read = read_ + 1;
    read_ = read;
    packets_read_.store(read, std::memory_order_relaxed);
    if (&slot == mailbox_in_) {
      mailbox_read_ = mailbox_read_ ^ kLap;
    } else {
      const std::uint32_t position = ring_read_ + (fills_line(length_in(stamp)) ? 2 : 1);
      ring_read_ = position;
      in_.ring_read.store(position, std::memory_order_release);  // pairs with find_ring_room()
      __builtin_prefetch(&ring_in_[(position + kReadAhead) % kRingSlots]);
    }
    port_.wake(peer_, Sleep::kUntilPacketOrRoom);
  }

  // Has the port poll this channel, so that the peer need not knock.
  void watch() {
    if (interest_ != Interest::kWatched) start_watching();
  }
  // Call at intervals of a millisecond or more. A channel that stays silent through two is no longer polled.
  void age();

  // Any thread may use these five.
  void wake_peer() { port_.wake(peer_); }
  [[nodiscard]] bool peer_is_waiting() const { return peer_.waiting.load(std::memory_order_relaxed) != 0; }
  CrossMemory& cross_memory() { return cross_memory_; }
  [[nodiscard]] Claim& claim_of_peer(std::uint32_t index) const {
    return port_.segment().store(seat_.member).claims[index];
  }
  [[nodiscard]] Claim& own_claim(std::uint32_t index) const {
    return port_.segment().store(port_.self()).claims[index];
  }

  Port& port() { return port_; }
  bool sharing_is_dear() { return line_timer_.sharing_is_dear(); }
  OfferWords& own_offers() { return in_.offers; }
  OfferWords& offers_of_peer() { return out_.offers; }

 private:
  // A stamp, from its lowest bit: 16 of the packet's number; one that flips each time the slot is reused; the value of
  // that bit in the last mailbox packet that the writer has read; 6 of length; 8 of type.
  static constexpr std::uint32_t kNumberMask = 0xffff;
  static constexpr std::uint32_t kLap = 1 << 16;
  static constexpr std::uint32_t kIdentityMask = kNumberMask | kLap;
  static constexpr int kLengthShift = 18;
  static constexpr int kTypeShift = 24;
  static constexpr std::uint32_t kInBlock = 63;  // as a length: the slot holds a BlockPayload
  static constexpr std::uint32_t kLinePayload = Slot::kPayload + sizeof(Slot);

  // In slots. The reader looks much further ahead than the writer: were it the other way, a reader that had caught up
  // would take back each line that the writer had just fetched.
  static constexpr std::uint32_t kWriteAhead = 3;
  static constexpr std::uint32_t kReadAhead = 12;

  struct BlockPayload {
    Block block;
    std::uint32_t size;
  };
  enum class Interest : std::uint8_t { kNone, kFading, kWatched };

  static std::uint32_t lap_of(std::uint32_t position) { return (~position / kRingSlots & 1) * kLap; }
  static std::uint32_t length_in(std::uint32_t stamp) { return stamp >> kLengthShift & kInBlock; }
  static bool fills_line(std::size_t length) { return length > Slot::kPayload && length <= kLinePayload; }
  static const std::byte* payload_of(const Slot& slot) {
    return reinterpret_cast<const std::byte*>(&slot) + offsetof(Slot, payload);
  }
  static BlockPayload block_in(const Slot& slot) {
    BlockPayload payload;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::memcpy(&payload, slot.payload.data(), sizeof payload);
    return payload;
  }

  [[gnu::always_inline]] Slot* free_slot() {
    return mailbox_written_ == mailbox_acknowledged_ ? mailbox_out_ : free_ring_slot();
  }
  [[gnu::always_inline]] Slot* free_ring_slot() {
    if (ring_written_ == ring_limit_ && !find_ring_room()) return nullptr;
    return &ring_out_[ring_written_ % kRingSlots];
  }

  [[gnu::always_inline]] void publish(Slot& slot, Header header, std::size_t length) {
    std::uint32_t stamp = (written_++ & kNumberMask) | mailbox_read_ << 1 |
                          static_cast<std::uint32_t>(length) << kLengthShift | std::uint32_t{header.type} << kTypeShift;
    if (&slot == mailbox_out_) {
      mailbox_written_ ^= kLap;
      stamp |= mailbox_written_;
    } else {
      if (fills_line(length)) {
        last_filled_ = ++ring_written_;
      } else if (ring_written_ - last_filled_ < kRingSlots) [[unlikely]] {
        // The line's second slot may hold payload from the lap before, which the reader must not take for a stamp.
        ring_out_[(ring_written_ | 1) % kRingSlots].stamp.store(lap_of(ring_written_) ^ kLap,
                                                                std::memory_order_relaxed);
      }
      stamp |= lap_of(ring_written_++);
      memory::prefetch_for_writing(&ring_out_[(ring_written_ + kWriteAhead) % kRingSlots]);
    }
    slot.tag = header.tag;
    slot.context = header.context;
    os::note_order_through_peers(&port_);
    slot.stamp.store(stamp, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!out_.watched.load(std::memory_order_relaxed)) [[unlikely]] {
      port_.knock(seat_);
    }
    port_.wake(peer_);
  }

  bool try_send_packed(Header header, const datatype::Buffer& buffer, std::size_t offset, std::size_t size,
                       std::optional<memory::Stores> stores);
  void finish_block(const Slot& slot);
  void prefetch_payload_ahead() const;
  bool find_ring_room();
  void start_watching();

  Port& port_;
  BlockPool& blocks_;
  Member& peer_;
  os::Mapping mapping_;
  Pair::Direction& out_;
  Pair::Direction& in_;
  Slot* mailbox_out_;
  const Slot* mailbox_in_;
  Slot* ring_out_;
  const Slot* ring_in_;

  std::uint32_t written_ = 0;
  std::uint32_t ring_written_ = 0;
  std::uint32_t last_filled_ = -kRingSlots;  // the latest position whose stamp was overwritten by payload
  std::uint32_t ring_limit_ = kRingSlots;
  std::uint32_t mailbox_written_ = 0;  // this and the other two mailbox_ counts are 0 or kLap
  std::uint32_t mailbox_acknowledged_ = 0;
  os::Relaxed<std::uint32_t> mailbox_read_;
  os::Relaxed<std::uint32_t> read_;
  os::Relaxed<std::uint32_t> ring_read_;

  os::Relaxed<std::uint32_t> look_after_;  // in sixteenths of a turn of spinning

  Seat seat_;
  Interest interest_ = Interest::kNone;
  std::uint32_t read_when_aged_ = 0;
  Loans& loans_;
  std::atomic<std::uint32_t>& packets_read_;
  LineTimer line_timer_;
  CrossMemory cross_memory_;
};

}  // namespace baton::transport::shm
