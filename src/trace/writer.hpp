// One thread's end of its ring. Only code on the shortest paths, which gains from inlining it, needs this header.
#pragma once

#include <memory>

#include "os/mapping.hpp"
#include "trace/clock.hpp"
#include "trace/recorder.hpp"
#include "trace/ring.hpp"
#include "trace/sites.hpp"

namespace baton::trace {

// The static functions act on the calling thread's. Each takes the usual case in a few dozen instructions and with no
// stack frame, and passes any other on.
class Writer {
 public:
  Writer();

  static Writer& of_this_thread() { return current != nullptr ? *current : adopt(); }

  template <Operation kOperation>
  [[gnu::always_inline]] static void begin_call(const char* function, const void* site) {
    Writer* const writer = current;
    const std::uint32_t* const number = is_ready(writer, 0) ? writer->sites_.find(function, site) : nullptr;
    if (number == nullptr) return begin_any_call(function, site, kOperation);
    if (kOperation == kEnter) writer->depth_ = 1;
    const Ticks time = Clock::read_counter();
    if (!writer->encoder_.try_begin_call(kOperation, *number, time)) return writer->begin_at(kOperation, *number, time);
    writer->publish();
  }

  [[gnu::always_inline]] static void end_call() {
    Writer* const writer = current;
    if (!is_ready(writer, 1)) return end_any_call();
    writer->depth_ = 0;
    const Ticks time = Clock::read_counter();
    if (!writer->encoder_.try_end_call(time)) return writer->end_at(time);
    writer->publish();
  }

  // The scribe sees the fact with the next thing that has a time.
  [[gnu::always_inline]] static void note(const Fact& fact) {
    Writer* const writer = current;
    if (writer == nullptr || writer->deferred_ || writer->makes_no_calls_ || !writer->encoder_.has_room() ||
        !writer->encoder_.try_add(fact)) [[unlikely]] {
      trace::note(Fact{fact.kind, fact.peer, fact.flags, fact.context, fact.tag, fact.bytes, fact.sequence,
                       fact.request});  // a copy, so that the fact itself can stay in registers
    }
  }

  // Enters a call whose first act is to send a few bytes. Its start is recorded with its first fact, while those are on
  // their way, and so costs the peer no time.
  [[gnu::always_inline]] static void defer_call(const char* function, const void* site) {
    Writer& writer = of_this_thread();
    if (writer.depth_++ != 0) return;
    writer.deferred_ = true;
    writer.deferred_site_ = writer.sites_.number_of(function, site);
  }

  [[nodiscard]] Ticks now() const { return clock_.read(); }
  void note_any(const Fact& fact);
  void note_since(Ticks began, const Fact& fact);

 private:
  class Lease;
  friend class Acting;

  [[gnu::always_inline]] static bool is_ready(const Writer* writer, int depth) {
    return writer != nullptr && writer->depth_ == depth && writer->clock_.is_counter() && writer->encoder_.has_room() &&
           (depth == 0 || !writer->deferred_);
  }
  [[gnu::always_inline]] void publish() { block_->fill.store(encoder_.fill(), std::memory_order_release); }

  [[gnu::cold]] static Writer& adopt();
  static void begin_any_call(const char* function, const void* site, Operation operation);
  static void end_any_call();
  void begin_at(Operation operation, std::uint32_t site, Ticks time);
  void end_at(Ticks time);
  void make_ready();
  void make_room();
  void open_block();

  // Eight bytes of the room that the loader keeps for this, so that reaching it takes no call.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Writer* current = nullptr;

  Clock clock_ = Clock::of_this_node();
  bool deferred_ = false;
  bool makes_no_calls_ = false;  // its thread is the library's
  std::uint32_t deferred_site_ = 0;
  int depth_ = 0;
  Ring::Block* block_ = nullptr;
  Encoder encoder_;
  SiteCache sites_;
  std::uint64_t blocks_closed_ = 0;
  Ring* ring_ = nullptr;
  os::Mapping mapping_;
  std::unique_ptr<Ring> unshared_;  // stands in where the ring could not be shared
};

}  // namespace baton::trace
