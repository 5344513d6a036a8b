#pragma once

#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

// Tells whether two ranks share a die just now, by bouncing a cache line between them outside MPI. A hypervisor can
// change that within seconds, and every figure with it, so only runs with the same placement can be compared.
class Placement {
 public:
  // Collective.
  Placement() {
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    if (ranks != 2) return;
    int owner = getpid();
    MPI_Bcast(&owner, 1, MPI_INT, 0, MPI_COMM_WORLD);
    const std::string name = "/baton-placement-" + std::to_string(owner);
    const int file = shm_open(name.c_str(), O_CREAT | O_RDWR, 0600);
    if (file < 0 || ftruncate(file, sizeof *hops_) != 0) MPI_Abort(MPI_COMM_WORLD, 2);
    hops_ = static_cast<std::atomic<long>*>(mmap(nullptr, sizeof *hops_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    close(file);
    MPI_Barrier(MPI_COMM_WORLD);
    shm_unlink(name.c_str());
  }

  // Collective. "near" or "far", or "any" unless there are two ranks.
  std::string measure() {
    if (hops_ == nullptr) return "any";
    constexpr int kHops = 100;
    constexpr double kFarSeconds = 90e-9;
    std::array<double, 9> batches{};
    for (double& seconds : batches) {
      const double start = MPI_Wtime();
      for (int i = 0; i < kHops; ++i) hop();
      seconds = MPI_Wtime() - start;
    }
    std::sort(batches.begin(), batches.end());
    return batches[batches.size() / 2] / kHops < kFarSeconds ? "near" : "far";
  }

 private:
  void hop() {
    if (++made_ % 2 == rank_) return hops_->store(made_, std::memory_order_release);
    for (int spins = 0; hops_->load(std::memory_order_acquire) < made_; ++spins) {
      if (spins > 10000) sched_yield();
    }
  }

  int rank_ = 0;
  std::atomic<long>* hops_ = nullptr;
  long made_ = 0;
};
