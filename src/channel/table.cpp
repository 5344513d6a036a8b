#include "channel/table.hpp"

#include <algorithm>

namespace baton::channel {
namespace {

constexpr int kStageMask = 15;
constexpr int kSpareBits = 64 - 46;

// Right even where the numbers wrap round.
bool is_before(std::uint64_t number, std::uint64_t other) {
  return static_cast<std::int64_t>((number - other) << kSpareBits) < 0;
}

}  // namespace

std::optional<int> Table::acquire(int seat) {
  if (finished_) return std::nullopt;
  const Word held{kHeld, kSource, 0, static_cast<std::uint8_t>(seat), 0};
  std::optional<int> frame = claim_free(held);
  if (!frame && blueprint_.drops_oldest) frame = claim_by_dropping(held);
  // A consumer that has seen the end did not see this frame held, and will not come for it.
  if (!frame || !finished_) return frame;
  release(*frame);
  return std::nullopt;
}

// The first, so that a channel that keeps up uses the same few frames, which are in cache.
std::optional<int> Table::claim_free(Word held) {
  for (int frame = 0; frame < blueprint_.frames; ++frame) {
    Word word = words_[frame];
    if (word.state == kFree && words_[frame].compare_exchange_strong(word, held)) return frame;
  }
  return std::nullopt;
}

// The longest queue is at the stage that cannot keep up. The oldest frame of all may be past it, with its work done.
std::optional<int> Table::claim_by_dropping(Word held) {
  while (true) {
    std::array<int, kMostStages + 1> lengths{};
    for (int frame = 0; frame < blueprint_.frames; ++frame) {
      if (const Word word = words_[frame]; word.state == kQueued) ++lengths[word.stage];
    }
    const auto stage = static_cast<int>(std::ranges::max_element(lengths) - lengths.begin());
    if (stage == kSource) return std::nullopt;
    std::optional<Sighting> oldest = find_oldest(stage);
    if (oldest && words_[oldest->frame].compare_exchange_strong(oldest->word, held)) {
      ++stages_[stage].dropped;
      return oldest->frame;
    }
    if (const std::optional<int> frame = claim_free(held)) return frame;
  }
}

std::optional<Table::Sighting> Table::find_oldest(int stage) const {
  std::optional<Sighting> oldest;
  for (int frame = 0; frame < blueprint_.frames; ++frame) {
    const Word word = words_[frame];
    if (word.state != kQueued || word.stage != static_cast<unsigned>(stage)) continue;
    if (!oldest || is_before(word.number, oldest->word.number)) oldest = {frame, word};
  }
  return oldest;
}

// A search can miss a frame that arrives behind its back, and find a later one. So a frame is taken only when a search
// that began after it was seen finds none older.
std::optional<int> Table::dequeue(int stage, int seat) {
  std::optional<Sighting> seen = find_oldest(stage);
  while (seen) {
    __builtin_prefetch(&papers_[seen->frame]);
    std::optional<Sighting> oldest = find_oldest(stage);
    if (oldest && !is_before(seen->word.number, oldest->word.number)) {
      Word queued = oldest->word;
      Word held = queued;
      held.state = kHeld;
      held.seat = static_cast<std::uint8_t>(seat);
      if (words_[oldest->frame].compare_exchange_strong(queued, held)) {
        if (finished_) announce(stage);  // to the stage's other consumers, for whom this may be the end
        return oldest->frame;
      }
    }
    seen = oldest;
  }
  return std::nullopt;
}

void Table::pass(int frame, std::uint64_t bytes, std::uint64_t tag) {
  Papers& papers = papers_[frame];
  Word word = words_[frame];
  if (word.stage == kSource) {
    papers.label = {bytes, tag, sent_++};
    papers.route.store(route_, std::memory_order_relaxed);  // the store to the word publishes it
  } else if (papers.label.bytes != bytes || papers.label.tag != tag) {
    papers.label = {bytes, tag, papers.label.number};
  }
  const auto next =
      static_cast<std::uint8_t>(papers.route.load(std::memory_order_relaxed) >> 4 * word.stop & kStageMask);
  if (next == kSource) return release(frame);
  word.state = kQueued;
  word.stage = next;
  word.stop = word.stop + 1;
  word.number = papers.label.number;
  words_[frame] = word;
  announce(next);
  if (blueprint_.drops_oldest) bell(kSource).ring();
}

void Table::release(int frame) {
  words_[frame] = Word{};
  announce(kSource);
}

// After the finish, any change may be the end for any stage.
void Table::announce(int stage) {
  if (!finished_) return bell(stage).ring();
  for (int each = kSource; each <= blueprint_.stages; ++each) bell(each).ring();
}

void Table::finish() {
  finished_ = true;
  announce(kSource);
}

// After the finish frames only move on, so one look at each is enough.
bool Table::has_ended(int stage) const {
  if (!finished_) return false;
  for (int frame = 0; stage != kSource && frame < blueprint_.frames; ++frame) {
    const Word word = words_[frame];
    if (word.state == kFree) continue;
    if (word.stage == kSource) return false;
    const int stops_behind = word.state == kQueued ? word.stop - 1 : word.stop;
    for (Route ahead = papers_[frame].route >> 4 * stops_behind; ahead != 0; ahead >>= 4) {
      if (static_cast<int>(ahead & kStageMask) == stage) return false;
    }
  }
  return true;
}

std::bitset<kSeats> Table::seats_that_hold_frames() const {
  std::bitset<kSeats> seats;
  for (int frame = 0; frame < blueprint_.frames; ++frame) {
    if (const Word word = words_[frame]; word.state == kHeld) seats.set(word.seat);
  }
  return seats;
}

void Table::clear_seat(int seat) {
  for (int frame = 0; frame < blueprint_.frames; ++frame) {
    const Word word = words_[frame];
    if (word.state != kHeld || word.seat != static_cast<unsigned>(seat)) continue;
    ++stages_[word.stage].lost;
    release(frame);
  }
}

Tally Table::tally(int stage) const {
  Tally tally;
  for (int frame = 0; frame < blueprint_.frames; ++frame) {
    const Word word = words_[frame];
    if (word.stage == static_cast<unsigned>(stage)) ++(word.state == kHeld ? tally.held : tally.waiting);
  }
  tally.dropped = stages_[stage].dropped;
  tally.lost = stages_[stage].lost;
  return tally;
}

}  // namespace baton::channel
