#include "transport/ofi/link.hpp"

#include <algorithm>

#include "os/settings.hpp"
#include "transport/ofi/endpoint.hpp"

namespace baton::transport::ofi {
namespace {

constexpr std::uint32_t kMostFramesInFlight = 16;
constexpr int kMostCopiesInFlight = 8;
// On tcp, heartbeats queue behind these bytes.
constexpr std::size_t kLargestPiece = 4 << 20;
// A burst's first packets each leave at once, so the few messages of a halo exchange never wait.
constexpr std::uint32_t kSentBeforeHolding = 3;
// A frame this long gains little from growing.
constexpr std::size_t kWorthSending = 32 << 10;
// How far ahead of a missing frame another may be. A provider holds far fewer.
constexpr std::uint32_t kMostReordered = 1 << 14;

os::Counter frames("network_frames", "Messages given to libfabric, each with any number of packets.");
os::Counter packets("network_packets", "Packets sent over the network.");
os::Counter guards("network_guards", "Zero-byte writes that followed a last message on a network that loses packets.");

}  // namespace

Registration::Registration(Endpoint& endpoint, memory::Region region, Access access) : endpoint_(&endpoint) {
  const std::lock_guard lock(endpoint.mutex_);
  registered_ = endpoint.fabric_.register_memory(region, access);
}

Registration::~Registration() {
  if (!registered_.region) return;
  const std::lock_guard lock(endpoint_->mutex_);
  registered_.region.reset();
}

Link::Link(Endpoint& endpoint, int peer, const Card& card)
    : endpoint_(endpoint),
      peer_(peer),
      address_(endpoint.fabric_.resolve(card.address)),
      secret_(card.secret),
      host_(card.host.data()) {
  if (SlowWire::wanted()) slow_wire_.emplace();
}

// ---- Sending

bool Link::has_room(std::size_t size) const {
  return unacknowledged_.load(std::memory_order_relaxed) + sizeof(PacketHeader) + size <= kWindow;
}

bool Link::try_send(Header header, datatype::Buffer buffer, std::size_t offset, std::size_t size, Haste haste) {
  if (haste != Haste::kCertain && !has_room(size)) return false;
  const std::lock_guard lock(endpoint_.mutex_);
  const bool in_burst = endpoint_.continue_burst();
  const std::size_t bytes = sizeof(PacketHeader) + size;
  FrameBuffer& frame = frame_with_room(bytes);
  write_packet_header(frame.data + frame.size, header, size);
  datatype::pack(buffer, offset, {frame.data + frame.size + sizeof(PacketHeader), size});
  frame.size += bytes;
  if (haste != Haste::kNone) frame.flags |= FrameHeader::kUrgent;
  unacknowledged_.store(unacknowledged_.load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
  used_ = true;
  leave_ = Leave::kStaying;
  packets.add();

  if (std::exchange(burst_, endpoint_.burst_) != endpoint_.burst_) sent_in_burst_ = 0;
  if (++sent_in_burst_ > kSentBeforeHolding && in_burst && haste == Haste::kNone && frame.size < kWorthSending) {
    endpoint_.hold(*this);
  } else {
    push_now();
    endpoint_.finish_sending();
  }
  return true;
}

FrameBuffer& Link::frame_with_room(std::size_t bytes) {
  // A goodbye is the last thing in its frame.
  if (outgoing_.empty() || outgoing_.back()->size + bytes > kLargestFrame ||
      (outgoing_.back()->flags & FrameHeader::kGoodbye) != 0 || outgoing_.back()->not_before != 0) {
    FrameBuffer& frame = endpoint_.frames_.take();
    frame.kind = Operation::Kind::kSend;
    frame.peer = peer_;
    frame.size = sizeof(FrameHeader);
    frame.flags = 0;
    frame.not_before = 0;
    outgoing_.push_back(&frame);
  }
  return *outgoing_.back();
}

// Any frame also tells the peer that this process is alive, and how much it has consumed.
void Link::send_flags(std::uint32_t flags) {
  frame_with_room(0).flags |= flags;
  push_now();
}

void Link::push_now() {
  if (push()) endpoint_.push_later(*this);
}

bool Link::push() {
  for (auto frame = outgoing_.rbegin(); slow_wire_ && frame != outgoing_.rend() && (*frame)->not_before == 0; ++frame) {
    (*frame)->not_before = slow_wire_->book_send((*frame)->size);
  }
  int result = 0;
  while (fault_.empty() && result == 0 && !outgoing_.empty()) {
    FrameBuffer& frame = *outgoing_.front();
    result = frames_in_flight_ < kMostFramesInFlight && is_due(frame) ? submit(frame) : Fabric::kAgain;
    if (result == 0) outgoing_.pop_front();
  }
  int count = 0;
  std::size_t in_flight = 0;
  for (auto copy = copies_.begin(); copy != copies_.end() && count++ < kMostCopiesInFlight; ++copy)
    in_flight += copy->piece;
  count = 0;
  for (Copy& copy : copies_) {
    if (!fault_.empty() || result > 0 || ++count > kMostCopiesInFlight || in_flight >= kLargestPiece) break;
    if (copy.piece != 0) continue;
    if (const int refusal = is_due(copy) ? submit(copy) : Fabric::kAgain) result = refusal;
    in_flight += copy.piece;
  }
  if (result == 0 && guards_owed_ != 0 && fault_.empty()) result = send_guards();
  if (result > 0) break_off(endpoint_.fabric_.error_text(result));
  for (; !fault_.empty() && !outgoing_.empty(); outgoing_.pop_front()) endpoint_.frames_.give_back(*outgoing_.front());
  return result == Fabric::kAgain;
}

bool Link::is_due(const Operation& operation) {
  if (operation.not_before == 0 || operation.not_before <= os::now()) return true;
  endpoint_.look_again_by(operation.not_before);
  return false;
}

int Link::submit(FrameBuffer& frame) {
  const FrameHeader header{secret_, static_cast<std::uint32_t>(endpoint_.rank_), frames_sent_, consumed_, frame.flags};
  std::memcpy(frame.data, &header, sizeof header);
  Fabric& fabric = endpoint_.fabric_;
  // A process that is about to exit must know that its last frames have left.
  const bool inject =
      frame.size <= fabric.largest_injected() && frame.flags <= FrameHeader::kUrgent && !endpoint_.wants_completions();
  const int result = inject ? fabric.inject(address_, {frame.data, frame.size})
                            : fabric.send(address_, {frame.data, frame.size}, frame.descriptor, frame);
  if (result != 0) return result;
  if (inject) {
    endpoint_.frames_.give_back(frame);
  } else {
    ++frames_in_flight_;
    endpoint_.note_submitted(peer_);
  }
  guards_owed_ = endpoint_.guards();
  ++frames_sent_;
  consumed_reported_ = consumed_;
  spoke_ = true;
  frames.add();
  return 0;
}

// A peer that may have exited gets one try.
int Link::send_guards() {
  GuardPolicy& policy = endpoint_.loss_->policy;
  for (const os::Nanoseconds now = os::now(); guards_owed_ != 0; --guards_owed_) {
    if (!policy.affords_one(now)) return Fabric::kAgain;
    const int result = endpoint_.fabric_.write_nothing(address_);
    if (result != 0 && watched()) return result;
    if (result != 0) continue;
    policy.spend_one(now);
    guards.add();
  }
  return 0;
}

void Link::guard_again() {
  if (frames_sent_ == 0 || !watched() || endpoint_.guards() == 0) return;
  guards_owed_ = endpoint_.guards();
  push_now();
}

void Link::frame_sent(FrameBuffer& frame) {
  --frames_in_flight_;
  endpoint_.frames_.give_back(frame);
}

// ---- Copying

void Link::start_copy(Direction direction, const Registration& local, RemoteBuffer remote, std::size_t size,
                      std::uint32_t ticket) {
  const std::lock_guard lock(endpoint_.mutex_);
  auto* base = reinterpret_cast<std::byte*>(local.remote().address);
  copies_.push_back(
      {{{}, Operation::Kind::kCopy, peer_}, direction, base, local.registered_.descriptor, remote, size, ticket});
  if (slow_wire_) {
    copies_.back().not_before =
        direction == Direction::kRead ? slow_wire_->book_read(size) : slow_wire_->book_write(size);
  }
  push_now();
}

int Link::submit(Copy& copy) {
  Fabric& fabric = endpoint_.fabric_;
  const std::span piece(copy.local + copy.moved,
                        std::min({copy.size - copy.moved, kLargestPiece, fabric.largest_copy()}));
  const int result = copy.direction == Direction::kRead
                         ? fabric.read(address_, copy.remote, copy.moved, piece, copy.descriptor, copy)
                         : fabric.write(address_, copy.remote, copy.moved, piece, copy.descriptor, copy);
  if (result != 0) return result;
  copy.piece = piece.size();
  endpoint_.note_submitted(peer_);
  guards_owed_ = endpoint_.guards();
  return 0;
}

void Link::piece_copied(Copy& copy) {
  silent_beats_ = 0;
  copy.moved += std::exchange(copy.piece, 0);
  if (copy.moved == copy.size) {
    finished_.push_back(copy.ticket);
    has_finished_.store(true, std::memory_order_relaxed);
    copies_.erase(std::ranges::find(copies_, &copy, [](const Copy& one) { return &one; }));
    endpoint_.visit_later(*this);
  }
  if (!copies_.empty()) push_now();
}

std::optional<std::uint32_t> Link::finished_copy() {
  if (!has_finished_.load(std::memory_order_relaxed)) return std::nullopt;
  const std::lock_guard lock(endpoint_.mutex_);
  const std::uint32_t ticket = finished_.front();
  finished_.pop_front();
  has_finished_.store(!finished_.empty(), std::memory_order_relaxed);
  return ticket;
}

// ---- Receiving

std::span<const std::byte> Link::Arrived::packets() const {
  if (buffer == nullptr) return copy;
  return std::span(buffer->data, buffer->size).subspan(sizeof(FrameHeader));
}

void Link::frame_arrived(Arrived frame) {
  const std::uint32_t number = frame.header.number;
  if (number != frames_received_) {
    if (number - frames_received_ < kMostReordered && !early_.contains(number)) {
      early_.emplace(number, std::move(frame));
    } else {
      Endpoint::count_dropped();
      discard(frame);
    }
    return;
  }
  take_in_order(std::move(frame));
  while (auto next = early_.extract(frames_received_)) take_in_order(std::move(next.mapped()));
}

void Link::take_in_order(Arrived frame) {
  const FrameHeader header = frame.header;
  ++frames_received_;
  used_ = true;
  silent_beats_ = 0;
  const std::uint32_t unacknowledged = unacknowledged_.load(std::memory_order_relaxed);
  const std::uint32_t newly_consumed = std::min(header.consumed - peer_consumed_, unacknowledged);
  peer_consumed_ += newly_consumed;
  unacknowledged_.store(unacknowledged - newly_consumed, std::memory_order_relaxed);
  if (!frame.packets().empty()) {
    peer_left_ = false;
    urgent_unread_ += header.flags & FrameHeader::kUrgent;
    inbox_.push_back(std::move(frame));
    has_inbox_.store(true, std::memory_order_relaxed);
    endpoint_.visit_later(*this);
  }
  if ((header.flags & FrameHeader::kReturn) != 0) peer_left_ = false;
  if ((header.flags & FrameHeader::kFarewell) != 0 && leave_ == Leave::kAsked) leave_ = Leave::kAnswered;
  if ((header.flags & FrameHeader::kGoodbye) != 0) {
    peer_left_ = true;
    send_flags(FrameHeader::kFarewell);
  }
}

const Packet* Link::next() {
  if (!reading_) {
    if (!has_inbox_.load(std::memory_order_relaxed)) return nullptr;
    const std::lock_guard lock(endpoint_.mutex_);
    reading_ = std::move(inbox_.front());
    inbox_.pop_front();
    has_inbox_.store(!inbox_.empty(), std::memory_order_relaxed);
    unread_ = reading_->packets();
    current_ = take_packet(unread_);
  }
  return &*current_;
}

void Link::consume(const Packet& /*packet*/) {
  current_ = take_packet(unread_);
  if (current_) return;
  const std::lock_guard lock(endpoint_.mutex_);
  finish_reading();
}

void Link::finish_reading() {
  consumed_ += reading_->packets().size();
  urgent_unread_ -= reading_->header.flags & FrameHeader::kUrgent;
  discard(*reading_);
  reading_.reset();
  if (consumed_ - consumed_reported_ >= kWindow / 4) send_flags(0);
}

void Link::discard(Arrived& frame) {
  if (frame.buffer == nullptr) return;
  --endpoint_.kept_in_place_;
  endpoint_.frames_.give_back(*std::exchange(frame.buffer, nullptr));
}

void Link::ask_for_visit(bool busy) {
  if (!busy && !reading_ && !has_inbox_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(endpoint_.mutex_);
  busy_ = busy;
  endpoint_.visit_later(*this);
}

bool Link::needs_attention() const { return busy_ || urgent_unread_ != 0 || !finished_.empty(); }

// ---- Life and death

void Link::break_off(std::string fault) {
  if (!fault_.empty()) return;
  fault_ = std::move(fault);
  endpoint_.note_broken(*this);
}

int Link::beat() {
  if (!watched()) return silent_beats_ = 0;
  if (!spoke_) send_flags(0);
  spoke_ = false;
  return silent_beats_++;
}

// A peer that has left may exit at any time, so it is not waited for long.
bool Link::leave(bool impatient) {
  if (!used_ || (peer_left_ && (impatient || !fault_.empty()))) return true;
  if (leave_ == Leave::kStaying) {
    leave_ = Leave::kAsked;
    send_flags(FrameHeader::kGoodbye);
  }
  return leave_ == Leave::kAnswered && outgoing_.empty() && frames_in_flight_ == 0;
}

void Link::come_back() {
  if (std::exchange(leave_, Leave::kStaying) != Leave::kStaying) send_flags(FrameHeader::kReturn);
}

}  // namespace baton::transport::ofi
