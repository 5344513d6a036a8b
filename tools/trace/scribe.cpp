#include "trace/scribe.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "os/error.hpp"
#include "os/local_socket.hpp"
#include "trace/address.hpp"
#include "trace/link.hpp"

namespace baton::trace {
namespace {

// How stale the file or the collector's view may be.
constexpr os::Nanoseconds kDrainPeriod = 250 * os::kMillisecond;

template <std::size_t kSize>
std::string_view slice(const std::array<std::uint8_t, kSize>& column, std::size_t begin, std::size_t end) {
  return {reinterpret_cast<const char*>(column.data()) + begin, end - begin};
}

// The ring is in the program's memory, and programs write where they should not.
bool follows(const Fill& next, const Fill& last) {
  return next.operation_bytes >= last.operation_bytes && next.operation_bytes <= kOperationBytes &&
         next.time_bytes >= last.time_bytes && next.time_bytes <= kTimeBytes && next.calls >= last.calls &&
         next.calls <= next.operation_bytes;
}

void answer(const os::Descriptor& link) { os::send_packet(link, std::as_bytes(std::span("", 1))); }

}  // namespace

Scribe::Scribe(os::Descriptor listener, Sink& sink, bool outlives_job)
    : listener_(std::move(listener)), sink_(sink), outlives_job_(outlives_job) {
  sink_.put(RecordType::kNode, FieldWriter().text(host_name()).number(std::time(nullptr)).text(BATON_VERSION).bytes(),
            0);
  put_clock();
}

void Scribe::attend(launch::Poller& poller) {
  if (os::now() >= drain_due_at_) {
    put_clock_if_due();
    for (Process& process : processes_) drain(process);
    drain_due_at_ = os::now() + kDrainPeriod;
  }
  poller.wake_at(drain_due_at_);
  if (listener_) poller.when_readable(listener_.get(), [this] { accept(); });
  for (Process& process : processes_) {
    if (process.answer_by != 0 && (outlives_job_ || sink_.settled() || os::now() >= process.answer_by)) {
      process.answer_by = 0;
      answer(process.link);
    }
    poller.when_readable(process.link.get(), [this, &process] {
      listen_to(process);
      if (!process.link) processes_.remove_if([&](const Process& each) { return &each == &process; });
    });
  }
}

void Scribe::finish() {
  listener_ = {};
  for (Process& process : processes_) {
    listen_to(process);
    see_off(process, false);
  }
  processes_.clear();
}

void Scribe::accept() {
  while (os::Descriptor link = os::accept_from(listener_)) {
    if (os::peer_of(link).uid == geteuid()) processes_.push_back({std::move(link), processes_seen_++});
  }
}

// Closes the link if the process has gone.
void Scribe::listen_to(Process& process) {
  using State = os::Received::State;
  static std::array<char, kLargestPacket> packet;
  const os::Descriptor nothing;
  for (;;) {
    const os::Received received =
        os::receive_packet(process.link, std::as_writable_bytes(std::span(packet)), os::Blocking::kNo);
    if (received.state == State::kNothingYet) return;
    if (received.state == State::kClosed || received.size > packet.size()) break;
    take(process, static_cast<RecordType>(packet[0]), {&packet[1], received.size - 1},
         received.attached.empty() ? nothing : received.attached[0]);
  }
  see_off(process, false);
  process.link = {};
}

void Scribe::take(Process& process, RecordType type, std::string_view fields, const os::Descriptor& attached) {
  FieldReader reader(fields);
  switch (type) {
    case RecordType::kRing: {
      struct stat status {};
      if (!attached || fstat(attached.get(), &status) != 0 || status.st_size != sizeof(Ring)) {
        fail(Cause::kSystem, "cannot receive a thread's ring");
      }
      process.threads.push_back({os::Mapping(attached, 0, sizeof(Ring))});
      return;
    }
    case RecordType::kBlockClosed:
      return drain(process);
    case RecordType::kLeaving:
      see_off(process, true);
      process.answer_by = os::now() + kPatience;
      return;
    case RecordType::kGap: {  // of a thread that has no ring
      Thread stray{.ring = {}, .dropped = reader.number()};
      calls_dropped_ += stray.dropped;
      return put_gap(process, stray, 0);
    }
    case RecordType::kProcess:
      process.introduced = true;
      answer(process.link);
      break;
    case RecordType::kSite: {
      reader.number();
      reader.text();
      const std::string module(reader.text());
      const auto [address, added] = addresses_.emplace(module, reader.number());
      if (added) unplaced_.push_back(*address);
      lines_.open(module);
      break;
    }
    default:
      break;
  }
  sink_.put(type, FieldWriter().number(process.number).rest(fields).bytes(), 0);
}

void Scribe::drain(Process& process) {
  for (std::size_t index = 0; index < process.threads.size(); ++index) drain(process, process.threads[index], index);
}

// Takes at most one lap, so that a busy thread does not starve the others.
void Scribe::drain(const Process& process, Thread& thread, std::uint64_t index) {
  Ring& ring = *reinterpret_cast<Ring*>(thread.ring.data());
  for (std::size_t count = 0; count < Ring::kBlocks; ++count) {
    Ring::Block& block = ring.block(thread.block);
    const Fill fill = Fill::of(block.fill.load(std::memory_order_acquire));
    const Fill last = std::exchange(thread.taken, fill);
    const bool sound = follows(fill, last);
    thread.skipping |= !sound;
    if (sound && fill.operation_bytes != last.operation_bytes) {
      const Piece piece{process.number, index, last.operation_bytes == 0, fill.calls - last.calls};
      thread.skipping |= !sink_.has_room();
      if (thread.skipping) {
        thread.dropped += piece.calls;
        calls_dropped_ += piece.calls;
      } else {
        put_clock_if_due();
        sink_.put(RecordType::kEvents,
                  compressor_.compress(piece, slice(block.operations, last.operation_bytes, fill.operation_bytes),
                                       slice(block.times, last.time_bytes, fill.time_bytes)),
                  piece.calls);
      }
    }
    if (!fill.closed) return;
    if (std::exchange(thread.skipping, false)) put_gap(process, thread, index);
    thread.taken = {};
    block.fill.store(0, std::memory_order_relaxed);
    ring.blocks_taken.store(++thread.block, std::memory_order_release);
  }
}

void Scribe::put_gap(const Process& process, Thread& thread, std::uint64_t index) {
  sink_.put(RecordType::kGap,
            FieldWriter().number(process.number).number(index).number(std::exchange(thread.dropped, 0)).bytes(), 0);
}

// A process that says it is leaving may record a little more before it has gone.
void Scribe::see_off(Process& process, bool orderly) {
  if (!process.introduced) return;
  drain(process);
  for (std::size_t index = 0; index < process.threads.size(); ++index) {
    if (process.threads[index].dropped != 0) put_gap(process, process.threads[index], index);
  }
  put_clock();
  put_places();
  if (std::exchange(process.exited, true)) return;
  sink_.put(RecordType::kExit,
            FieldWriter().number(process.number).number(orderly ? 1 : 0).number(clock_.read()).bytes(), 0);
}

// Of a few tries, the one that was interrupted least.
void Scribe::put_clock() {
  Ticks shortest = ~Ticks{0};
  Ticks ticks = 0;
  os::Nanoseconds time = 0;
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Ticks before = clock_.read();
    const os::Nanoseconds between = os::now();
    const Ticks length = clock_.read() - before;
    if (length >= shortest) continue;
    shortest = length;
    ticks = before + length / 2;
    time = between;
  }
  sink_.put(RecordType::kClock, FieldWriter().number(ticks).number(time).bytes(), 0);
}

// Often at first, so that a trace that is cut early still has a rate for its ticks.
void Scribe::put_clock_if_due() {
  const os::Nanoseconds now = os::now();
  if (now < clock_due_at_ || !sink_.has_room()) return;
  clock_due_at_ = now + std::min(now - started_at_, os::kSecond - kDrainPeriod / 2);
  put_clock();
}

// Reading debugging information takes long, so it waits until the job is ending.
void Scribe::put_places() {
  for (const auto& [module, offset] : std::exchange(unplaced_, {})) {
    const SourceLine found =
        module.ends_with(".py") ? SourceLine{{}, module, static_cast<int>(offset)} : lines_.find(module, offset - 1);
    FieldWriter fields;
    fields.text(module)
        .number(offset)
        .text(found.function.substr(0, kLargestPacket))
        .text(found.file.substr(0, kLargestPacket));
    sink_.put(RecordType::kPlace, fields.number(found.line).bytes(), 0);
  }
}

}  // namespace baton::trace
