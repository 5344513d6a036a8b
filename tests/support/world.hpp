#pragma once

#include <sys/mman.h>

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "message/engine.hpp"

namespace baton::testing {

// A whole job in one process: an engine for each rank, over one segment. One thread can drive them all, step by step,
// or run() gives each a thread.
class World {
 public:
  // With fewer cores than ranks, the engines behave as crowded ones do.
  explicit World(int size, int nodes = 1, int cores = 2) {
    const os::Descriptor segment(memfd_create("test", MFD_CLOEXEC));
    for (int rank = 0; rank < size; ++rank) {
      bootstrap::Job job;
      job.id = 0x5eed'0000'0000'0000 + ++worlds_made;
      job.rank = rank;
      job.size = size;
      job.nodes = nodes;
      job.cores = cores;
      job.segment = os::Descriptor(dup(segment.get()));
      if (rank > 0) job.id = engines_[0]->job().id;
      engines_.push_back(std::make_unique<message::Engine>(std::move(job)));
    }
  }

  [[nodiscard]] int size() const { return static_cast<int>(engines_.size()); }
  message::Engine& operator[](int rank) { return *engines_[rank]; }

  void poll() {
    for (const auto& engine : engines_) engine->poll();
  }

  void run(const std::function<void(message::Engine&)>& rank_main) {
    std::vector<std::jthread> threads;
    threads.reserve(engines_.size());
    for (const auto& engine : engines_) threads.emplace_back([&] { rank_main(*engine); });
  }

 private:
  static inline std::uint64_t worlds_made = 0;

  std::vector<std::unique_ptr<message::Engine>> engines_;
};

}  // namespace baton::testing
