// One round of random traffic on one communicator. Every member draws the same script, and plays its own part.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace baton::stress {

using Word = std::uint64_t;
using Words = std::vector<Word>;

class Round {
 public:
  Round(MPI_Comm its_comm, std::uint64_t its_seed);

  // These two give the same on every member.
  int below(int limit) { return static_cast<int>(script_() % limit); }
  // A length of up to 2^bits words, with each magnitude as likely as the next.
  int length(int bits) { return below(1 << below(bits + 1)); }
  // Differs between members.
  int own_below(int limit) { return static_cast<int>(whim_() % limit); }

  // Words [first, first + count) of what `author` sends under a name. Two authors' words add up to a third pattern.
  [[nodiscard]] Words pattern(int name, int author, int count, int first = 0) const;
  // The sum of those of the authors below `end`.
  [[nodiscard]] Words sum(int name, int end, int count, int first = 0) const;
  // Ends the job if they differ.
  void expect(const char* what, std::span<const Word> got, std::span<const Word> wanted) const;

  MPI_Comm comm;
  std::uint64_t seed;
  int rank = 0;
  int size = 0;

 private:
  std::mt19937_64 script_;
  std::mt19937_64 whim_;
};

void play(Round& round);

void exchange_messages(Round& round);
void run_collectives(Round& round);
void use_window(Round& round);

}  // namespace baton::stress
