#include "round.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace baton::stress {
namespace {

void play_in_parts(Round& round) {
  MPI_Comm part = MPI_COMM_NULL;
  if (round.below(2) == 0) {
    MPI_Comm_split(round.comm, round.own_below(2), round.own_below(round.size), &part);
  } else {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(round.comm, &part, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  Round inner(part, ~round.seed * 3);
  play(inner);
  MPI_Comm_free(&part);
}

}  // namespace

Round::Round(MPI_Comm its_comm, std::uint64_t its_seed) : comm(its_comm), seed(its_seed), script_(seed) {
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  whim_.seed(script_() + rank);
}

Words Round::pattern(int name, int author, int count, int first) const {
  Words words(count);
  const Word step = (seed * 4099 + name) * 0x9e3779b97f4a7c15 * (2 * author + 1) | 1;
  for (int at = 0; at < count; ++at) words[at] = (Word{1} + first + at) * step;
  return words;
}

Words Round::sum(int name, int end, int count, int first) const {
  Words total(count);
  for (int author = 0; author < end; ++author) {
    std::ranges::transform(total, pattern(name, author, count, first), total.begin(), std::plus());
  }
  return total;
}

void Round::expect(const char* what, std::span<const Word> got, std::span<const Word> wanted) const {
  if (std::ranges::equal(got, wanted)) return;
  std::fprintf(stderr, "wrong data: %s, in round %" PRIu64 " on rank %d of %d, from word %td of %zu\n", what, seed,
               rank, size, std::ranges::mismatch(got, wanted).in1 - got.begin(), wanted.size());
  MPI_Abort(MPI_COMM_WORLD, 99);
}

void play(Round& round) {
  const int choice = round.below(20);
  if (choice < 8) return exchange_messages(round);
  if (choice < 15) return run_collectives(round);
  if (choice < 18) return use_window(round);
  play_in_parts(round);
}

}  // namespace baton::stress
