#pragma once

#include <atomic>
#include <exception>
#include <vector>

#include "memory/cuda/context.hpp"
#include "memory/dma/chain.hpp"

namespace baton::memory::dma {

// As much of a chain as one request to an engine can move.
class Burst : public Io {
 public:
  enum class Engine : std::uint8_t { kProcessor, kCuda, kKernel, kCuFile };
  static constexpr std::size_t kMostStaged = 512 << 10;

  // Takes the next part of a chain that is not done, and that outlives the transfer.
  void cut(Chain& chain);

  [[nodiscard]] Engine engine() const { return engine_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] device::Route route() const { return route_; }
  // Whether it passes through a bounce buffer, which is pinned if gpu() is not null.
  [[nodiscard]] bool bounces() const { return engine_ == Engine::kKernel && !route_.direct && !leg_->site().is_host(); }
  [[nodiscard]] cuda::Context* gpu() const {
    return leg_->to_site.gpu != nullptr ? leg_->to_site.gpu : leg_->from_site.gpu;
  }

  // For kKernel, before a mover gets it. `bounce` has kMostStaged bytes if it bounces().
  void prepare(device::Block bounce);
  // For kCuda. `sleeper` is woken when it has finished, unless it is null.
  void launch(Mover* sleeper);
  [[nodiscard]] bool landed();
  // For the others.
  void run() noexcept override;

  // Once the engine is done: drains the bounce buffer, and throws if anything failed.
  void finish();
  device::Block release_bounce() { return std::move(bounce_); }

 protected:
  ~Burst() = default;

 private:
  void cut_rows(Chain& chain, std::size_t most);
  void cut_file(Chain& chain);
  void enqueue_copy(cuda::StreamHandle stream) const;

  Engine engine_ = Engine::kProcessor;
  const Leg* leg_ = nullptr;  // the first; the others have the same file, sites and route
  device::Route route_;
  std::size_t bytes_ = 0;
  Chain::Rest rows_{};         // within memory
  std::vector<iovec> places_;  // to or from a file: the program's memory
  device::Block bounce_;
  cuda::Event event_;
  Mover* sleeper_ = nullptr;
  std::atomic<bool> signalled_{false};  // by CUDA's thread, just before the event
  std::exception_ptr failure_;
};

}  // namespace baton::memory::dma
