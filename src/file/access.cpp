#include "file/access.hpp"

#include <chrono>
#include <thread>

#include "collective/collective.hpp"
#include "file/aggregation.hpp"
#include "file/device_path.hpp"
#include "file/sieve.hpp"
#include "message/engine.hpp"

namespace baton::file {
namespace {

using message::Step;

// A lock is mostly held for one window, which takes a few of these.
constexpr std::chrono::microseconds kNapForLock{20};
constexpr std::size_t kLeastAnnouncedWrite = 4 << 20;
constexpr std::size_t kMostRunsInChain = 1024;

constexpr memory::device::Route kAggregated{false, "ranks exchange the data of a collective access in main memory"};
constexpr memory::device::Route kRearranged{false, "the data is converted, scattered, or in runs shorter than a page"};

}  // namespace

Access::Access(File& file, Direction direction, Offset position, Stream stream,
               std::optional<collective::Name> collective)
    : file_(&file),
      hints_(file.hints()),
      direction_(direction),
      position_(position),
      stream_(std::move(stream)),
      collective_(collective) {}

void Access::run() {
  message::Engine& engine = file_->ranks().engine();
  for (routine_.emplace(perform(Pace::kNow)); !routine_->done(); pause_.resume()) {
    if (pause_.what() == Pause::For::kPeers) {
      engine.wait_until([&] { return pause_.over(); });
      continue;
    }
    // The holder of the lock may be a nonblocking access that needs this rank's progress.
    while (!engine.test([&] { return pause_.over(); })) std::this_thread::sleep_for(kNapForLock);
  }
}

message::Request* Access::start() {
  message::Engine& engine = file_->ranks().engine();
  routine_.emplace(perform(Pace::kBackground));
  if (routine_->done()) {
    note_end();
    return nullptr;
  }
  message::Request* request = request_ = engine.start_external();
  file_->count_unfinished(1);
  engine.add(os::Ref(this));
  if (stream_.direct()) engine.expect_background_work(stream_.size());
  return request;
}

Step Access::advance(message::Effort effort) {
  if (effort == message::Effort::kHelper && !stream_.direct()) return Step::kIdle;  // it may run the program's code
  if (!pause_.over()) return pause_.what() == Pause::For::kPeers ? Step::kIdle : Step::kPolling;
  pause_.resume();
  if (!routine_->done()) return Step::kProgressed;
  note_end();
  file_->count_unfinished(-1);
  file_->ranks().engine().finish_external(*request_);
  return Step::kFinished;
}

void Access::note_end() {
  if (routine_->failure()) file_->note_unreported(routine_->failure());
}

std::size_t Access::result() const {
  if (routine_->failure()) file_->note_reported(routine_->failure());
  routine_->check();
  return direction_ == Direction::kWrite ? stream_.size() : stream_.bytes_put();
}

Summary Access::summarise() const {
  const View& view = file_->view();
  if (stream_.size() == 0 || (view.empty() && direction_ == Direction::kRead)) return {};
  if (view.empty())
    fail(Cause::kArgument, "there are {} bytes to write, but the view's filetype is empty", stream_.size());
  const Range stretch{position_, datatype::checked_sum(position_, stream_.size())};
  return {view.hull(stretch), stretch.size(), view.runs_in(stretch), view.ascends(stretch) ? 1U : 0U};
}

Routine Access::perform(Pace pace) {
  // A rank whose part is impossible still plays that of a rank with no data.
  Summary mine;
  std::exception_ptr failure;
  try {
    mine = summarise();
  } catch (const Error&) {
    failure = std::current_exception();
  }
  Cursor cursor(file_->view(), {position_, position_ + static_cast<Offset>(mine.bytes)});
  Sieve sieve(file_->storage(), pause_, pace, tactics().sieve);

  communicator::Communicator& ranks = file_->ranks();
  const bool together = collective_ && ranks.size() > 1 && !file_->atomic();
  const std::uint32_t number = together ? file_->next_collective() : 0;
  std::vector<Summary> parts(together ? ranks.size() : 1, mine);
  if (together) co_await gather_summaries(mine, parts, pace);

  const Summary total = total_of(parts);
  const bool solid = total.bytes >= kLeastAnnouncedWrite && total.bytes == total.hull.size();
  if (direction_ == Direction::kWrite && pace == Pace::kNow && solid && mine.bytes != 0 &&
      mine.hull.begin == total.hull.begin) {
    file_->storage().expect_writes(total.hull);
  }
  if (together && worth_aggregating(parts, tactics().aggregate)) {
    if (mine.bytes != 0) note_staging(kAggregated);
    const Aggregation aggregation{ranks, number, direction_, hints_, parts, cursor, stream_, sieve, pause_};
    co_await aggregate(aggregation);
  } else if (mine.bytes != 0) {
    co_await move_alone(sieve, cursor, mine);
  }
  if (failure) std::rethrow_exception(failure);
}

Routine Access::gather_summaries(const Summary& mine, std::span<Summary> all, Pace pace) {
  collective::Team& team = file_->ranks().team();
  const collective::Call call{.name = *collective_,
                              .pattern = collective::Pattern::kAllgather,
                              .in = datatype::host_bytes(&mine, sizeof mine),
                              .out = {datatype::host_bytes(all.data(), sizeof mine), sizeof mine}};
  if (pace == Pace::kNow) co_return collective::run(team, call);
  const os::Ref<collective::Plan> plan = collective::plan(team, call, collective::Form::kNonblocking);
  message::Request* request = plan->start();
  co_await pause_.until(Pause::For::kPeers, [request] { return request->done(); });
  team.engine().release(request);
  plan->check();
}

Routine Access::move_alone(Sieve& sieve, Cursor& cursor, const Summary& part) {
  const bool writing = direction_ == Direction::kWrite;
  const Sharing sharing = writing ? Sharing::kExclusive : Sharing::kShared;
  if (file_->atomic()) co_await sieve.lock_throughout(part.hull, sharing);
  const std::size_t window = tactics().window;
  std::vector<Series> runs;
  Scratch scratch;
  const auto arena = file_->storage().takes_dma() && stream_.verbatim() ? stream_.arena() : nullptr;
  const auto suits_dma = [&] { return arena && !cursor.done() && cursor.rest_of_run() >= memory::device::page_size(); };
  bool rearranged = false;
  while (!cursor.done()) {
    runs.clear();
    if (suits_dma()) {
      const std::size_t most_runs = part.ascends != 0 ? kMostRunsInChain : 1;
      std::size_t asked = 0;
      for (std::size_t run = 0; run < most_runs && suits_dma(); ++run) asked += cursor.take_run(part.bytes, runs);
      std::span<std::byte> moved(stream_.next(), asked);
      co_await sieve.move_by_dma(direction_, runs, *arena, moved);
      stream_.pass(moved.size());
      if (moved.size() < asked) break;
      continue;
    }
    rearranged = true;
    const std::size_t bytes = part.ascends != 0 && cursor.rest_of_run() < window
                                  ? cursor.take_within(cursor.offset(), window, runs)
                                  : cursor.take_run(stream_.direct() ? part.bytes : window, runs);
    if (writing) {
      co_await sieve.write(runs, stream_.take(bytes, scratch));
      continue;
    }
    std::span<std::byte> room = stream_.room(bytes, scratch);
    co_await sieve.read(runs, room);
    stream_.put(room);
    if (room.size() < bytes) break;
  }
  if (rearranged) note_staging(kRearranged);
}

void Access::note_staging(memory::device::Route route) {
  const auto arena = file_->storage().takes_dma() ? stream_.arena() : nullptr;
  if (arena) file_->storage().device_path(direction_, 0).note(*arena, direction_, route);
}

}  // namespace baton::file
