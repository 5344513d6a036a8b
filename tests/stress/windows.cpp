// A window's life. Each rank's part has a slice for every rank to put in, one that all add to, and a counter.
#include <algorithm>

#include "round.hpp"

namespace baton::stress {
namespace {

// Calls `access` for each target, inside epochs of a random kind, and returns when every rank has finished.
template <class Access>
void in_epochs(Round& round, MPI_Win window, Access access) {
  const auto for_each_target = [&](auto visit) {
    const int first = round.own_below(round.size);
    for (int step = 0; step < round.size; ++step) visit((first + step) % round.size);
  };
  MPI_Barrier(round.comm);
  switch (round.below(4)) {
    case 0:
      MPI_Win_fence(0, window);
      for_each_target(access);
      MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
      break;
    case 1:
      MPI_Win_lock_all(0, window);
      for_each_target(access);
      MPI_Win_unlock_all(window);
      break;
    case 2:
      for_each_target([&](int target) {
        MPI_Win_lock(round.own_below(2) == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, window);
        access(target);
        MPI_Win_unlock(target, window);
      });
      break;
    default:
      MPI_Group all = MPI_GROUP_NULL;
      MPI_Comm_group(round.comm, &all);
      MPI_Win_post(all, 0, window);
      MPI_Win_start(all, 0, window);
      for_each_target(access);
      MPI_Win_complete(window);
      MPI_Win_wait(window);
      MPI_Group_free(&all);
  }
  MPI_Barrier(round.comm);
}

}  // namespace

void use_window(Round& round) {
  const int count = round.length(16);
  const MPI_Aint sum_at = MPI_Aint{count} * round.size;
  const MPI_Aint counter_at = sum_at + count;
  const MPI_Aint bytes = (counter_at + 1) * MPI_Aint{sizeof(Word)};
  Words own;
  Word* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  if (round.below(2) == 0) {
    MPI_Win_allocate(bytes, sizeof(Word), MPI_INFO_NULL, round.comm, &base, &window);
    std::fill_n(base, counter_at + 1, 0);
  } else {
    own.resize(counter_at + 1);
    MPI_Win_create(own.data(), bytes, sizeof(Word), MPI_INFO_NULL, round.comm, &window);
  }

  const Words mine = round.pattern(0, round.rank, count);
  const Word one = 1;
  Words tickets(round.size);
  in_epochs(round, window, [&](int target) {
    MPI_Put(mine.data(), count, MPI_UINT64_T, target, MPI_Aint{count} * round.rank, count, MPI_UINT64_T, window);
    MPI_Accumulate(mine.data(), count, MPI_UINT64_T, target, sum_at, count, MPI_UINT64_T, MPI_SUM, window);
    MPI_Fetch_and_op(&one, &tickets[target], MPI_UINT64_T, target, counter_at, MPI_SUM, window);
  });
  std::vector<Words> parts(round.size, Words(counter_at + 1));
  in_epochs(round, window, [&](int target) {
    const auto all = static_cast<int>(counter_at + 1);
    MPI_Get(parts[target].data(), all, MPI_UINT64_T, target, 0, all, MPI_UINT64_T, window);
  });
  MPI_Win_free(&window);

  Words wanted;
  for (int slice = 0; slice <= round.size; ++slice) {
    const Words words = slice < round.size ? round.pattern(0, slice, count) : round.sum(0, round.size, count);
    wanted.insert(wanted.end(), words.begin(), words.end());
  }
  wanted.push_back(round.size);
  for (const Words& part : parts) round.expect("a window", part, wanted);
  for (Word& ticket : tickets) ticket = Word{1} << ticket % 64;
  MPI_Allreduce(MPI_IN_PLACE, tickets.data(), round.size, MPI_UINT64_T, MPI_BOR, round.comm);
  round.expect("fetch-and-add", tickets, Words(round.size, (Word{1} << round.size) - 1));
}

}  // namespace baton::stress
