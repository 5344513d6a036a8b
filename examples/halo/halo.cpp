// A halo exchange that shows how much of its transfer is hidden behind computation.
//
// A periodic grid of planes is cut into one slab per rank. In each step a plane becomes the sum of itself and its two
// neighbours, so a rank needs one plane from each neighbouring rank. Rank 0 has the thickest slab and sets the pace.
// The steps run twice: waiting for the halos before computing, and computing the inner planes first. In the second
// order the other ranks are already waiting when rank 0 posts its transfers, and they move the data for it.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <vector>

namespace {

using Cell = std::uint64_t;  // wraps round, so the result is exact
using Plane = std::vector<Cell>;

constexpr int kCells = 1 << 19;  // 4 MiB in a plane
constexpr int kThickSlab = 20;
constexpr int kThinSlab = 2;
constexpr int kSteps = 30;

int first_plane_of(int rank) { return rank == 0 ? 0 : kThickSlab + (rank - 1) * kThinSlab; }

// Every cell of a plane is its weight times a pattern, so the weights alone give the answer.
Cell pattern(int cell) { return 2 * static_cast<Cell>(cell) + 1; }

std::vector<Cell> weights_after(int steps, int planes) {
  std::vector<Cell> weights(planes);
  for (int plane = 0; plane < planes; ++plane) weights[plane] = plane * plane + 1;
  for (int step = 0; step < steps; ++step) {
    const std::vector<Cell> old = weights;
    for (int plane = 0; plane < planes; ++plane) {
      weights[plane] += old[(plane + planes - 1) % planes] + old[(plane + 1) % planes];
    }
  }
  return weights;
}

struct Timing {  // in seconds
  double step = 0;
  double in_mpi = 0;
};

// Planes 1 to thickness_ are this rank's own, and the one at each end is a halo.
class Slab {
 public:
  Slab(int rank, int ranks)
      : below_((rank + ranks - 1) % ranks),
        above_((rank + 1) % ranks),
        first_(first_plane_of(rank)),
        thickness_(first_plane_of(rank + 1) - first_),
        all_planes_(first_plane_of(ranks)),
        now_(thickness_ + 2, Plane(kCells)),
        next_(now_) {
    const std::vector<Cell> weights = weights_after(0, all_planes_);
    for (int plane = 1; plane <= thickness_; ++plane) {
      for (int cell = 0; cell < kCells; ++cell) now_[plane][cell] = weights[first_ + plane - 1] * pattern(cell);
    }
  }

  Timing step(bool overlap) {
    const double start = MPI_Wtime();
    std::array<MPI_Request, 4> requests{};
    MPI_Irecv(now_.front().data(), kCells, MPI_UINT64_T, below_, kUp, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(now_.back().data(), kCells, MPI_UINT64_T, above_, kDown, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(now_[thickness_].data(), kCells, MPI_UINT64_T, above_, kUp, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(now_[1].data(), kCells, MPI_UINT64_T, below_, kDown, MPI_COMM_WORLD, &requests[3]);
    const double posted = MPI_Wtime();

    if (overlap) update(2, thickness_ - 1);
    const double waiting = MPI_Wtime();
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    const double arrived = MPI_Wtime();
    if (!overlap) update(2, thickness_ - 1);

    update(1, 1);
    update(thickness_, thickness_);
    std::swap(now_, next_);
    ++steps_;
    return {MPI_Wtime() - start, (posted - start) + (arrived - waiting)};
  }

  [[nodiscard]] long wrong_cells() const {
    const std::vector<Cell> weights = weights_after(steps_, all_planes_);
    long wrong = 0;
    for (int plane = 1; plane <= thickness_; ++plane) {
      for (int cell = 0; cell < kCells; ++cell)
        wrong += now_[plane][cell] != weights[first_ + plane - 1] * pattern(cell);
    }
    return wrong;
  }

 private:
  static constexpr int kUp = 0;  // tags
  static constexpr int kDown = 1;

  void update(int first, int last) {
    for (int plane = first; plane <= last; ++plane) {
      for (int cell = 0; cell < kCells; ++cell) {
        next_[plane][cell] = now_[plane - 1][cell] + now_[plane][cell] + now_[plane + 1][cell];
      }
    }
  }

  int below_;
  int above_;
  int first_;
  int thickness_;
  int all_planes_;
  int steps_ = 0;
  std::vector<Plane> now_;
  std::vector<Plane> next_;
};

Timing median_step(Slab& slab, bool overlap) {
  std::array<double, kSteps> steps{};
  std::array<double, kSteps> in_mpi{};
  for (int step = 0; step < kSteps; ++step) {
    const Timing timing = slab.step(overlap);
    steps[step] = timing.step;
    in_mpi[step] = timing.in_mpi;
  }
  std::sort(steps.begin(), steps.end());
  std::sort(in_mpi.begin(), in_mpi.end());
  return {steps[kSteps / 2], in_mpi[kSteps / 2]};
}

void report(int ranks, const Timing& in_turn, const Timing& overlapped, long wrong_cells) {
  std::printf("Halo exchange on %d ranks, with halos of %zu MiB. A median step of the busiest rank:\n\n", ranks,
              kCells * sizeof(Cell) >> 20);
  std::printf("%-26s %10s %12s\n", "", "whole step", "inside MPI");
  std::printf("%-26s %7.2f ms %9.3f ms\n", "exchange, then compute", 1e3 * in_turn.step, 1e3 * in_turn.in_mpi);
  std::printf("%-26s %7.2f ms %9.3f ms\n\n", "compute while exchanging", 1e3 * overlapped.step,
              1e3 * overlapped.in_mpi);
  std::printf("%.0f%% of the transfer was hidden.\n", 100 * std::max(0.0, 1 - overlapped.in_mpi / in_turn.in_mpi));
  if (wrong_cells == 0) {
    std::printf("The result is correct.\n");
  } else {
    std::printf("The result is WRONG in %ld cells.\n", wrong_cells);
  }
}

}  // namespace

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  Slab slab(rank, ranks);
  const Timing in_turn = median_step(slab, false);
  const Timing overlapped = median_step(slab, true);
  long wrong_cells = slab.wrong_cells();
  MPI_Allreduce(MPI_IN_PLACE, &wrong_cells, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) report(ranks, in_turn, overlapped, wrong_cells);

  MPI_Finalize();
  return wrong_cells == 0 ? 0 : 1;
}
