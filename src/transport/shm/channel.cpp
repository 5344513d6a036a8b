#include "transport/shm/channel.hpp"

#include "os/settings.hpp"

namespace baton::transport::shm {
namespace {

// Below this, the fence after streaming stores costs more than fetching the lines does.
constexpr std::size_t kLeastStreamed = 3 << 10;

os::Counter unwatched("channels_unwatched", "Times that a silent peer was dropped from those polled.");

Pair& pair_in(const os::Mapping& mapping) { return *reinterpret_cast<Pair*>(mapping.data()); }
int side(int writer, int reader) { return writer <= reader ? 0 : 1; }

}  // namespace

Channel::Channel(Port& port, Seat seat)
    : port_(port),
      blocks_(port.blocks()),
      peer_(port.segment().member(seat.member)),
      mapping_(port.segment().map_pair(port.self(), seat.member, seat.lane)),
      out_(pair_in(mapping_).directions[side(port.self(), seat.member)]),
      in_(pair_in(mapping_).directions[side(seat.member, port.self())]),
      mailbox_out_(&pair_in(mapping_).mailbox[side(port.self(), seat.member)]),
      mailbox_in_(&pair_in(mapping_).mailbox[side(seat.member, port.self())]),
      ring_out_(pair_in(mapping_).rings[side(port.self(), seat.member)].data()),
      ring_in_(pair_in(mapping_).rings[side(seat.member, port.self())].data()),
      seat_(seat),
      loans_(blocks_.loans_of(seat.member)),
      packets_read_(pair_in(mapping_).beacons[side(seat.member, port.self())].packets_read),
      line_timer_(pair_in(mapping_).beacons[side(port.self(), seat.member)].packets_read),
      cross_memory_(peer_) {}

bool Channel::try_send_packed(Header header, const datatype::Buffer& buffer, std::size_t offset, std::size_t size,
                              std::optional<memory::Stores> stores) {
  // In the middle of a line it takes a block, which lets the next one start a line.
  Slot* slot = fills_line(size) ? free_ring_slot() : free_slot();
  if (slot == nullptr) return false;
  if (size <= Slot::kPayload || (fills_line(size) && ring_written_ % 2 == 0)) {
    auto* const payload = const_cast<std::byte*>(payload_of(*slot));
    if (buffer.plain()) {
      memory::copy(payload, buffer.base + offset, size);
    } else {
      datatype::pack(buffer, offset, {payload, size});
    }
    publish(*slot, header, size);
    return true;
  }

  const std::uint16_t size_class = BlockPool::class_for(size);
  Block block = stores == memory::Stores::kStreaming ? Block{} : blocks_.take_warm(size_class);
  const bool one_way = !block;
  if (one_way) {
    block = blocks_.lend(size_class, loans_);
    if (!block) return false;
    if (!stores && size >= kLeastStreamed && line_timer_.sharing_was_dear()) stores = memory::Stores::kStreaming;
  }
  os::note_order_through_peers(&port_);
  try {
    if (buffer.plain()) {
      memory::copy(blocks_.data(block), buffer.base + offset, size, stores.value_or(memory::Stores::kCached));
    } else {
      datatype::pack(buffer, offset, {blocks_.data(block), size}, stores.value_or(memory::Stores::kCached));
    }
  } catch (...) {
    blocks_.finish(block);
    throw;
  }
  const BlockPayload payload{block, static_cast<std::uint32_t>(size)};
  std::memcpy(slot->payload.data(), &payload, sizeof payload);
  publish(*slot, header, kInBlock);
  if (one_way && size < kLeastStreamed) blocks_.prefetch_next(size_class, size);
  return true;
}

void Channel::finish_block(const Slot& slot) {
  const auto [block, size] = block_in(slot);
  if (&slot != mailbox_in_) prefetch_payload_ahead();
  // Between dies, a line that only this core holds is quicker for its next writer to take than one that both hold.
  if (size < kLeastStreamed && !BlockPool::may_be_kept(block) && line_timer_.sharing_was_dear()) {
    for (std::size_t at = 0; at < size; at += os::kCacheLine) blocks_.data(block)[at] = {};
  }
  os::note_order_through_peers(&port_);
  blocks_.finish(block);
}

void Channel::prefetch_payload_ahead() const {
  const std::uint32_t position = ring_read_ + 2;
  const std::uint32_t first = ring_in_[(position & ~1U) % kRingSlots].stamp.load(std::memory_order_acquire);
  if ((first & kLap) != lap_of(position) || fills_line(length_in(first))) return;
  const Slot& slot = ring_in_[position % kRingSlots];
  const std::uint32_t stamp = slot.stamp.load(std::memory_order_acquire);
  if ((stamp & kLap) != lap_of(position) || length_in(stamp) != kInBlock) return;
  const BlockPayload payload = block_in(slot);
  const std::byte* data = blocks_.data(payload.block);
  for (std::size_t at = 0; at < std::min<std::size_t>(payload.size, 1024); at += os::kCacheLine)
    __builtin_prefetch(data + at);
}

// Each look takes the mailbox line away from the peer, which must fetch it again to reply. So the first look waits
// for about as long as replies have been taking: a little longer after one that was just missed, and very slightly
// less after each that was there.
bool Channel::await_briefly() {
  constexpr std::uint32_t kTurn = 16;
  constexpr std::uint32_t kLongestDelay = 48 * kTurn;
  constexpr std::uint32_t kJustMissed = 4;  // looks
  constexpr std::uint32_t kMostLooks = 48;
  const std::uint32_t delay = look_after_;
  for (std::uint32_t turn = delay / kTurn; turn > 0; --turn) os::relax();
  for (std::uint32_t looks = 0; looks < kMostLooks; ++looks) {
    if (next() != nullptr) {
      if (looks == 0) {
        look_after_ = delay - std::min(delay, 1 + delay / 256);
      } else {
        look_after_ = std::min(delay + kTurn * std::min(looks, kJustMissed) / 2, kLongestDelay);
      }
      return true;
    }
    os::relax();
  }
  look_after_ = delay / 2;
  return false;
}

bool Channel::find_ring_room() {
  ring_limit_ = (out_.ring_read.load(std::memory_order_acquire) & ~1U) + kRingSlots;  // whole lines
  return ring_written_ != ring_limit_;
}

void Channel::start_watching() {
  interest_ = Interest::kWatched;
  read_when_aged_ = read_ - 1;
  port_.watch(seat_);
  in_.watched.store(true, std::memory_order_relaxed);
}

// A writer that saw `watched` just before it was cleared does not knock. Polling on for one more interval finds its
// packet.
void Channel::age() {
  if (read_when_aged_ != read_ || next() != nullptr) {
    watch();
    read_when_aged_ = read_;
  } else if (interest_ == Interest::kWatched) {
    interest_ = Interest::kFading;
    in_.watched.store(false, std::memory_order_seq_cst);
  } else {
    interest_ = Interest::kNone;
    port_.unwatch(seat_);
    unwatched.add();
  }
}

}  // namespace baton::transport::shm
