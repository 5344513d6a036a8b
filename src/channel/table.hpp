// Who has which frame. docs/channels.md describes the protocol.
//
// A frame's whole state is one word, and every change of hands is one atomic write to it. There are no lists and no
// locks, so a process that is killed between any two instructions leaves nothing half done. Queues are found by reading
// all the words. Every atomic access is sequentially consistent.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <cstdint>
#include <optional>

#include "channel/bell.hpp"
#include "channel/blueprint.hpp"
#include "os/mapping.hpp"

namespace baton::channel {

// Each attachment to a channel has a seat.
inline constexpr int kSeats = 256;

// What travels with a frame. Only its holder may touch it.
struct Label {
  std::uint64_t bytes;
  std::uint64_t tag;
  std::uint64_t number;  // among the frames that producers have passed on, from 0
};

struct Tally {
  std::uint64_t waiting = 0;  // of the source: the free frames
  std::uint64_t held = 0;
  std::uint64_t dropped = 0;
  std::uint64_t lost = 0;
};

// Made in zero-filled shared memory.
class Table {
 public:
  // Changes with the layout.
  static constexpr std::uint64_t kFormat = 0x6261'746f'6e63'0001;

  explicit Table(const Blueprint& blueprint) : blueprint_(blueprint), route_(blueprint.first_route()) {}

  [[nodiscard]] const Blueprint& blueprint() const { return blueprint_; }
  [[nodiscard]] const Label& label(int frame) const { return papers_[frame].label; }
  // It rings when take() may have a new answer for the stage, or has_ended() has.
  [[nodiscard]] Bell& bell(int stage) { return stages_[stage].bell; }

  // The oldest frame that waits at the stage, or an empty one at the source. The seat then holds it.
  std::optional<int> take(int stage, int seat) { return stage == kSource ? acquire(seat) : dequeue(stage, seat); }
  // These two are for the holder. The first sends it to the next stage of its route, or frees it at the end.
  void pass(int frame, std::uint64_t bytes, std::uint64_t tag);
  void release(int frame);

  // For frames that leave the source from now on.
  void set_route(Route route) { route_ = route; }
  // No more frames can be acquired.
  void finish();
  // It is finished, and no frame is on its way to the stage.
  [[nodiscard]] bool has_ended(int stage) const;

  [[nodiscard]] std::bitset<kSeats> seats_that_hold_frames() const;
  // Frees the frames of a seat. The caller makes sure that nobody occupies it meanwhile.
  void clear_seat(int seat);

  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] Tally tally(int stage) const;

 private:
  enum State : std::uint8_t { kFree, kQueued, kHeld };

  // All zero if the frame is free.
  struct Word {
    std::uint64_t state : 2;
    std::uint64_t stage : 4;
    std::uint64_t stop : 4;     // how many stages of its route it has reached
    std::uint64_t seat : 8;     // that holds it
    std::uint64_t number : 46;  // the low bits of the label's
  };
  static_assert(std::atomic<Word>::is_always_lock_free && sizeof(Word) == 8);

  struct Sighting {
    int frame;
    Word word;
  };

  struct alignas(os::kCacheLine) Stage {
    Bell bell;
    std::atomic<std::uint64_t> dropped;
    std::atomic<std::uint64_t> lost;
  };

  struct alignas(os::kCacheLine) Papers {
    Label label;
    std::atomic<Route> route;  // fixed when it leaves the source; has_ended() reads it too
  };

  std::optional<int> acquire(int seat);
  std::optional<int> claim_free(Word held);
  std::optional<int> claim_by_dropping(Word held);
  std::optional<int> dequeue(int stage, int seat);
  [[nodiscard]] std::optional<Sighting> find_oldest(int stage) const;
  void announce(int stage);

  const Blueprint blueprint_;
  std::atomic<Route> route_;
  std::atomic<bool> finished_;
  alignas(os::kCacheLine) std::atomic<std::uint64_t> sent_;
  std::array<Stage, kMostStages + 1> stages_;
  std::array<std::atomic<Word>, kMostFrames> words_;
  std::array<Papers, kMostFrames> papers_;
};

}  // namespace baton::channel
