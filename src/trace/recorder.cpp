#include "trace/recorder.hpp"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>
#include <vector>

#include "os/error.hpp"
#include "os/memory_file.hpp"
#include "os/settings.hpp"
#include "os/small_file.hpp"
#include "os/thread.hpp"
#include "trace/link.hpp"
#include "trace/participant.hpp"
#include "trace/writer.hpp"

namespace baton::trace {
namespace {

os::Setting destination(kDestinationVariable, os::Setting::Type::kText, "",
                        "Record a trace to this file, or stream it to tcp://TOKEN@HOST:PORT.");

std::string command_line() {
  constexpr std::size_t kLongest = 1024;
  std::string text = os::read_small_file("/proc/self/cmdline").value_or("").substr(0, kLongest);
  if (text.ends_with('\0')) text.pop_back();
  std::ranges::replace(text, '\0', ' ');
  return text;
}

// Returns false if no trace is wanted.
bool introduce(const Identity& identity) {
  if (destination.text().empty()) return false;
  if (!identity.one_node && !is_stream(destination.text())) {
    fail(Cause::kArgument, "{} is the file '{}', but a job on several nodes needs baton run --trace, or a collector",
         kDestinationVariable, destination.text());
  }
  FieldWriter process;
  process.number(identity.job).number(identity.rank).number(identity.size).number(getpid()).text(command_line());
  join_scribe(absolute_destination(destination.text()), process);
  return true;
}

}  // namespace

// Hands a thread's writer on when the thread ends, so that rings number no more than the threads alive at once.
class Writer::Lease {
 public:
  Lease() {
    const std::lock_guard lock(mutex);
    if (!spare().empty()) {
      current = spare().back();
      spare().pop_back();
    }
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  // The main thread's exit handlers run after this, and may make calls.
  ~Lease() {
    if (current == nullptr || gettid() == getpid() || !on()) return;
    current->publish();
    const std::lock_guard lock(mutex);
    spare().push_back(std::exchange(current, nullptr));
  }

 private:
  static std::vector<Writer*>& spare() {
    static auto& writers = *new std::vector<Writer*>;
    return writers;
  }
  static inline constinit std::mutex mutex;
};

Writer& Writer::adopt() {
  thread_local const Lease lease;
  if (current == nullptr) current = new Writer;
  current->makes_no_calls_ = os::on_library_thread();
  return *current;
}

Writer::Writer() {
  try {
    const os::Descriptor file = os::make_memory_file("baton-trace", sizeof(Ring));
    mapping_ = os::Mapping(file, 0, sizeof(Ring));
    ring_ = reinterpret_cast<Ring*>(mapping_.data());
    tell_scribe(RecordType::kRing, {}, file);
  } catch (const Error& error) {
    std::fprintf(stderr, "baton: a thread is missing from the trace: %s\n", error.what());
    unshared_ = std::make_unique<Ring>();
    ring_ = unshared_.get();
    tell_scribe(RecordType::kGap, FieldWriter().number(0));
  }
  open_block();
}

void Writer::open_block() {
  block_ = &ring_->block(blocks_closed_);
  encoder_.restart(block_->operations.data(), block_->times.data());
}

// The scribe never waits for a collector, so only a slow disk or a lack of cores can hold the thread here.
[[gnu::noinline]] void Writer::make_room() {
  if (encoder_.has_room()) return;
  if (unshared_) {
    tell_scribe(RecordType::kGap, FieldWriter().number(Fill::of(encoder_.fill()).calls));
    return open_block();
  }
  block_->fill.store(encoder_.fill() | Fill{.closed = true}.word(), std::memory_order_release);
  ++blocks_closed_;
  tell_scribe(RecordType::kBlockClosed);
  while (blocks_closed_ - ring_->blocks_taken.load(std::memory_order_acquire) >= Ring::kBlocks && await_scribe()) {
  }
  open_block();
}

[[gnu::always_inline]] inline void Writer::make_ready() {
  if (std::exchange(deferred_, false)) {
    if (!encoder_.has_room()) make_room();
    const Ticks time = now();
    if (!encoder_.try_begin_call(kEnter, deferred_site_, time)) encoder_.begin_call(kEnter, deferred_site_, time);
    publish();
  }
  if (!encoder_.has_room()) make_room();
}

[[gnu::noinline]] void Writer::begin_any_call(const char* function, const void* site, Operation operation) {
  Writer& writer = of_this_thread();
  if ((operation == kEnter ? writer.depth_++ : writer.depth_) != 0) return;
  const std::uint32_t number = writer.sites_.number_of(function, site);
  writer.make_room();
  writer.begin_at(operation, number, writer.now());
}

[[gnu::noinline]] void Writer::end_any_call() {
  Writer& writer = of_this_thread();
  if (writer.depth_ == 0 || --writer.depth_ != 0) return;
  writer.make_ready();
  writer.end_at(writer.now());
}

[[gnu::noinline]] void Writer::begin_at(Operation operation, std::uint32_t site, Ticks time) {
  encoder_.begin_call(operation, site, time);
  publish();
}

[[gnu::noinline]] void Writer::end_at(Ticks time) {
  encoder_.end_call(time);
  publish();
}

// With no call to give it a time, a fact needs its own.
void Writer::note_any(const Fact& fact) {
  if (makes_no_calls_) return note_since(now(), fact);
  make_ready();
  if (!encoder_.try_add(fact)) encoder_.add(fact);
  if (depth_ == 0) publish();
}

void Writer::note_since(Ticks began, const Fact& fact) {
  make_ready();
  encoder_.add_timed(fact, began, now());
  publish();
}

void start(const Identity& identity) {
  if (!introduce(identity)) return;
  Writer::of_this_thread();
  detail::on = true;
}

Participant* Participant::join(const Identity& identity) {
  static constinit std::mutex joining;
  if (destination.text().empty()) return nullptr;
  const std::lock_guard lock(joining);
  Link& link = add_link();
  use_link(&link);
  const std::unique_ptr<Link, void (*)(Link*)> in_use(&link, [](Link* /*link*/) { use_link(nullptr); });
  introduce(identity);
  if (!on()) detail::on = true;
  return new Participant(link);
}

void Acting::begin(Participant& participant, Role role) {
  if (Writer::current != nullptr) return;
  use_link(&participant.link_);
  const std::lock_guard lock(participant.mutex_);
  if (participant.spare_.empty()) participant.spare_.push_back(new Writer);
  Writer::current = participant.spare_.back();
  participant.spare_.pop_back();
  Writer::current->makes_no_calls_ = role == kInBackground;
  participant_ = &participant;
}

void Acting::end() {
  Writer::current->publish();
  use_link(nullptr);
  const std::lock_guard lock(participant_->mutex_);
  participant_->spare_.push_back(std::exchange(Writer::current, nullptr));
}

void enter(const char* function, const void* site) { Writer::begin_call<kEnter>(function, site); }
void leave() { Writer::end_call(); }
void brief(const char* function, const void* site) { Writer::begin_call<kBrief>(function, site); }
void note(const Fact& fact) { Writer::of_this_thread().note_any(fact); }

Ticks now() { return Writer::of_this_thread().now(); }
void note_since(Ticks began, const Fact& fact) { Writer::of_this_thread().note_since(began, fact); }

// A group is known by its context and first member, so no record need list them all.
void describe_group(std::uint64_t context, int rank, std::span<const std::int32_t> local,
                    std::span<const std::int32_t> remote) {
  FieldWriter fields;
  fields.number(context).number(rank).number(local.size()).number(local[0]);
  tell_scribe(RecordType::kGroup, fields.number(remote.size()).number(remote.empty() ? 0 : remote[0]));
}

void describe_peer(std::int32_t peer, std::uint64_t job, std::int64_t rank) {
  tell_scribe(RecordType::kPeer, FieldWriter().number(peer).number(job).number(rank));
}

}  // namespace baton::trace
