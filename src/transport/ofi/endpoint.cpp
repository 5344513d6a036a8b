#include "transport/ofi/endpoint.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "os/random.hpp"
#include "os/settings.hpp"

namespace baton::transport::ofi {
namespace {

os::Setting timeout("BATON_NETWORK_TIMEOUT", os::Setting::Type::kNumber, "60",
                    "Seconds after which a peer on another node that does not answer ends the job; 0 for never.");
os::Setting report("BATON_NETWORK_REPORT", os::Setting::Type::kSwitch, "off",
                   "Each rank prints the provider and the device that it uses between nodes.");
os::Counter dropped("network_dropped", "Frames and packets that were malformed or not of this job.");

constexpr int kReceivesPosted = 32;
// Shorter frames are copied out of their buffer, so that what waits to be read takes memory in proportion.
constexpr std::size_t kLeastKeptInPlace = 16 << 10;
// So are all beyond this many, because registered memory is never given back.
constexpr int kMostKeptInPlace = 64;
// A rank that only sends must still get its buffers back, and hear what its peers have consumed.
constexpr int kPushesPerPoll = 8;

constexpr os::Nanoseconds kLongestGapInBurst = 2 * os::kMicrosecond;
constexpr os::Nanoseconds kLongestHold = 20 * os::kMicrosecond;

// Silence is counted in beats that this process was awake for, so a job that is suspended as a whole survives.
constexpr int kBeatsPerTimeout = 10;
constexpr os::Nanoseconds kLongestBeat = 6 * os::kSecond;
// When a peer has crashed or aborted, its launcher knows better what to say, and this gives it the time.
constexpr os::Nanoseconds kGrace = 2 * os::kSecond;

constexpr os::Nanoseconds kPatienceWithLeavers = os::kSecond;
// A frame that is still in flight may be waiting for a retransmission timeout, and the peer for that frame.
constexpr os::Nanoseconds kPatienceWithLoss = 5 * os::kSecond;
// Peers mostly leave together, and one whose goodbye finds nobody to answer it waits out its patience.
constexpr os::Nanoseconds kLingering = 5 * os::kMillisecond;
constexpr os::Nanoseconds kNapWithoutDescriptor = os::kMillisecond;

constexpr os::Nanoseconds kQuietBeforeClosing = 2 * os::kMillisecond;
constexpr os::Nanoseconds kLongestClosing = os::kSecond;

std::string describe(int rank, const Card& card) {
  return fmt::format("rank {} on {} uses {} on {}", rank, card.host.data(), card.provider.data(), card.device.data());
}

}  // namespace

Endpoint::Endpoint(const bootstrap::Job& job, Attendant::Owner owner)
    : rank_(job.rank),
      exchange_(job.exchange),
      fabric_(job.size, kLargestFrame, job.fake_nodes),
      frames_(fabric_),
      links_(job.size),
      timeout_(std::min<std::int64_t>(timeout.number(), 1 << 30) * os::kSecond),
      attendant_(*this, std::move(owner)) {
  static_assert(sizeof(Card) <= bootstrap::Exchange::kLargestCard);
  card_.secret = os::random_number();
  const std::vector<std::byte> name = fabric_.name();
  invariant(name.size() <= card_.address.size(), "an address fits on a card");
  std::ranges::copy(name, card_.address.begin());
  fabric_.provider().copy(card_.provider.data(), card_.provider.size() - 1);
  fabric_.device().copy(card_.device.data(), card_.device.size() - 1);
  gethostname(card_.host.data(), card_.host.size() - 1);
  if (report.on()) std::fprintf(stderr, "baton: %s\n", describe(rank_, card_).c_str());
  watch_for_loss(job);
  post_receives();
  exchange_->publish(std::as_bytes(std::span(&card_, 1)));
}

Endpoint::~Endpoint() {
  stop();
  if (fabric_.provider().starts_with("verbs")) drain();
  if (fabric_.binds_memory()) frames_.unregister();
  fabric_.close();
}

// If rxm finds a frame waiting as it closes a connection on verbs, it posts another receive to what it has just freed.
// Nothing is answered here, so a peer that is still sending soon fills its window. On tcp, polling would go on with
// copies whose buffers the program may have freed.
void Endpoint::drain() {
  const os::Nanoseconds start = os::now();
  for (os::Nanoseconds now = start, stirred = start;; now = os::now()) {
    const std::span<const Completion> completions = fabric_.poll();
    if (!completions.empty()) stirred = now;
    if (now - stirred > kQuietBeforeClosing || now - start > kLongestClosing) return;
    for (const Completion& completion : completions) {
      if (completion.operation == nullptr || completion.operation->kind != Operation::Kind::kReceive) continue;
      auto& frame = static_cast<FrameBuffer&>(*completion.operation);
      fabric_.receive({frame.data, kLargestFrame}, frame.descriptor, frame);
    }
  }
}

void Endpoint::count_dropped() { dropped.add(); }

// ---- Links

Card Endpoint::card_of(int rank) {
  const std::vector<std::byte> bytes = exchange_->card_of(rank);
  if (bytes.size() != sizeof(Card)) fail(Cause::kUnsupported, "rank {} runs another version of Baton", rank);
  Card card{};
  std::memcpy(&card, bytes.data(), sizeof card);
  card.provider.back() = card.device.back() = card.host.back() = 0;
  const auto on_loopback = [](const Card& one) { return std::string_view(one.device.data()) == "lo"; };
  if (card.provider != card_.provider || on_loopback(card) != on_loopback(card_)) {
    fail(Cause::kUnsupported, "{}, but {}: set FI_PROVIDER or BATON_NETWORK_INTERFACE to what both have",
         describe(rank_, card_), describe(rank, card));
  }
  return card;
}

Link& Endpoint::link(int rank) {
  std::unique_lock lock(mutex_);
  if (links_[rank]) return *links_[rank];
  lock.unlock();  // the peer may not have started yet
  const Card card = card_of(rank);
  lock.lock();
  return links_[rank] ? *links_[rank] : add_link(rank, card);
}

Link& Endpoint::add_link(int rank, const Card& card) {
  links_[rank] = std::make_unique<Link>(*this, rank, card);
  return *made_.emplace_back(links_[rank].get());
}

void Endpoint::keep_in_touch(int rank) {
  Link& other = link(rank);
  const std::lock_guard lock(mutex_);
  other.used_ = other.spoke_ = true;
}

void Endpoint::visit_later(Link& link) {
  if (std::exchange(link.to_visit_, true)) return;
  to_visit_.push_back(&link);
  visits_due_.store(to_visit_.size(), std::memory_order_relaxed);
}

const Link* Endpoint::next_to_visit() {
  const std::lock_guard lock(mutex_);
  if (to_visit_.empty()) return nullptr;
  Link* link = to_visit_.front();
  to_visit_.pop_front();
  visits_due_.store(to_visit_.size(), std::memory_order_relaxed);
  link->to_visit_ = link->busy_ = false;
  return link;
}

bool Endpoint::needs_attention() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(to_visit_, &Link::needs_attention);
}

// ---- Coalescing

bool Endpoint::continue_burst() {
  const os::Nanoseconds now = os::now();
  const bool continues = now - std::exchange(last_send_, now) < kLongestGapInBurst;
  if (!continues) ++burst_;
  return continues;
}

// What is held leaves at the next poll, or as the burst goes on or ends, or else when the attendant wakes.
void Endpoint::hold(Link& link) {
  if (!std::exchange(link.unpushed_, true)) unpushed_.push_back(&link);
  if (holding_since_ == 0) {
    holding_since_ = last_send_;
    if (attendant_.expect_absence(last_send_)) last_send_ = os::now();
  } else if (last_send_ - holding_since_ > kLongestHold) {
    finish_sending();
  }
}

// The provider's own time is no gap in the burst.
void Endpoint::finish_sending() {
  if (holding_since_ != 0 && last_send_ - holding_since_ > kLongestHold) {
    push_all();
    if (!unpushed_.empty()) attendant_.expect_absence(last_send_);
  }
  if (++pushes_since_poll_ >= kPushesPerPoll && take_completions()) attendant_.owner().wake();
  last_send_ = os::now();
}

void Endpoint::push_later(Link& link) {
  if (std::exchange(link.unpushed_, true)) return;
  unpushed_.push_back(&link);
  attendant_.expect_absence(os::now());
}

void Endpoint::look_again_by(os::Nanoseconds time) {
  if (next_release_ != 0 && next_release_ <= time) return;
  next_release_ = time;
  attendant_.expect_absence(os::now());
}

void Endpoint::push_all() {
  holding_since_ = 0;
  std::erase_if(unpushed_, [](Link* link) { return !(link->unpushed_ = link->push()); });
}

bool Endpoint::push_held() {
  const std::lock_guard lock(mutex_);
  push_all();
  return unpushed_.empty();
}

// ---- Progress

Endpoint::Polled Endpoint::poll() {
  attendant_.note_presence();
  return poll_quietly();
}

Endpoint::Polled Endpoint::poll_quietly() {
  const std::lock_guard lock(mutex_);
  last_send_ = 0;
  if (!unpushed_.empty()) push_all();
  if (take_completions()) return Polled::kActive;
  return unpushed_.empty() ? Polled::kIdle : Polled::kStalled;
}

bool Endpoint::take_completions() {
  pushes_since_poll_ = 0;
  post_receives();
  const std::span<const Completion> completions = fabric_.poll();
  for (const Completion& completion : completions) complete(completion);
  return !completions.empty();
}

void Endpoint::complete(const Completion& completion) {
  Operation* operation = completion.operation;
  if (operation == nullptr) return;  // if a frame is lost with it, its peer hears nothing more, and says so
  if (operation->kind == Operation::Kind::kReceive) {
    --receives_posted_;
    auto& frame = static_cast<FrameBuffer&>(*operation);
    frame.size = completion.bytes <= kLargestFrame ? completion.bytes : 0;
    return take_frame(frame);
  }
  Link& link = *links_[operation->peer];
  note_completed(operation->peer);
  if (completion.error != 0) link.break_off(fabric_.error_text(completion.error));
  if (operation->kind == Operation::Kind::kSend) {
    link.frame_sent(static_cast<FrameBuffer&>(*operation));
  } else if (completion.error == 0) {
    link.piece_copied(static_cast<Link::Copy&>(*operation));
  }
}

void Endpoint::take_frame(FrameBuffer& frame) {
  const std::span bytes(frame.data, frame.size);
  const std::optional<FrameHeader> header = check_frame(bytes, card_.secret, static_cast<int>(links_.size()));
  if (!header || std::cmp_equal(header->source, rank_)) {
    count_dropped();
    return frames_.give_back(frame);
  }
  Link::Arrived arrived{*header, {}, &frame};
  if (frame.size >= kLeastKeptInPlace && kept_in_place_ < kMostKeptInPlace) {
    ++kept_in_place_;
  } else {
    arrived.copy.assign(bytes.begin() + sizeof(FrameHeader), bytes.end());
    frames_.give_back(*std::exchange(arrived.buffer, nullptr));
  }
  const int source = static_cast<int>(header->source);
  (links_[source] ? *links_[source] : add_link(source, card_of(source))).frame_arrived(std::move(arrived));
}

void Endpoint::post_receives() {
  for (; receives_posted_ < kReceivesPosted; ++receives_posted_) {
    FrameBuffer& frame = frames_.take();
    frame.kind = Operation::Kind::kReceive;
    const int result = fabric_.receive({frame.data, kLargestFrame}, frame.descriptor, frame);
    if (result == 0) continue;
    frames_.give_back(frame);
    if (result == Fabric::kAgain) return;
    fail(Cause::kSystem, "libfabric cannot post a receive: {}", fabric_.error_text(result));
  }
}

bool Endpoint::await(const os::Descriptor& other, os::Nanoseconds limit) {
  std::unique_lock lock(mutex_);
  post_receives();
  const std::optional<int> descriptor = fabric_.prepare_to_sleep();
  lock.unlock();
  if (!descriptor) return true;
  if (*descriptor < 0) limit = std::min(limit, kNapWithoutDescriptor);
  std::array<pollfd, 2> entries{{{*descriptor, POLLIN, 0}, {other.get(), POLLIN, 0}}};
  const timespec time{limit / os::kSecond, limit % os::kSecond};
  return ppoll(entries.data(), entries.size(), &time, nullptr) > 0 && entries[0].revents != 0;
}

// ---- Life and death

void Endpoint::note_broken(Link& link) {
  const os::Nanoseconds now = os::now();
  broken_.emplace_back(&link, now + kGrace);
  attendant_.expect_absence(now);
}

os::Nanoseconds Endpoint::check_peers(os::Nanoseconds now) {
  std::unique_lock lock(mutex_);
  const std::string fault = find_fault(now);
  if (next_release_ != 0 && next_release_ <= now) {
    next_release_ = 0;
    push_all();
  }
  os::Nanoseconds due = next_beat_;
  if (next_release_ != 0) due = std::min(due, next_release_);
  if (!broken_.empty()) due = std::min(due, broken_.front().second);
  lock.unlock();
  if (!fault.empty()) attendant_.owner().give_up(fault);
  return due;
}

std::string Endpoint::find_fault(os::Nanoseconds now) {
  if (now >= next_beat_) {
    next_beat_ = now + (timeout_ == 0 ? kLongestBeat : timeout_ / kBeatsPerTimeout);
    if (take_completions()) attendant_.owner().wake();
    for (Link* link : made_) {
      if (link->beat() < kBeatsPerTimeout - 1 || timeout_ == 0 || !link->fault_.empty()) continue;
      link->fault_ = fmt::format("it has not answered within {} s ({})", timeout_ / os::kSecond, timeout.name);
      broken_.emplace_front(link, now);
    }
  }
  while (!broken_.empty() && broken_.front().second <= now) {
    const Link& link = *broken_.front().first;
    broken_.pop_front();
    if (!link.watched()) continue;
    return fmt::format("rank {} on {} has lost rank {} on {}: {}", rank_, card_.host.data(), link.peer_, link.host_,
                       link.fault_);
  }
  return {};
}

bool Endpoint::leave(os::Nanoseconds waited) {
  const std::lock_guard lock(mutex_);
  bool free = true;
  for (Link* link : made_) {
    const bool expects_goodbye = link->used_ && !link->peer_left_ && waited < kLingering;
    const os::Nanoseconds patience = link->frames_in_flight_ == 0 ? kPatienceWithLeavers : kPatienceWithLoss;
    free &= link->leave(waited > patience) && !expects_goodbye;
  }
  return free;
}

void Endpoint::come_back() {
  const std::lock_guard lock(mutex_);
  for (Link* link : made_) link->come_back();
}

}  // namespace baton::transport::ofi
