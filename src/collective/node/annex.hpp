// What this layer keeps in each process's share of the segment. It starts as zeros, and only pages in use cost memory.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "collective/node/journal.hpp"
#include "message/engine.hpp"

namespace baton::collective {

struct Annex {
  static constexpr int kPlots = 128;
  static constexpr std::size_t kPlotSize = 96 << 10;
  static constexpr std::size_t kStageSize = 2 << 20;
  static constexpr std::size_t kPage = 4096;

  static Annex& of(message::Engine& engine, message::PeerId peer) {
    return *reinterpret_cast<Annex*>(engine.annex(peer));
  }

  // Sets a plot aside for `tenants` processes, with zeros in its first `bytes`. Returns its index, or kNoPlot.
  std::int32_t lease(int tenants, std::size_t bytes);

  Journal journal;
  alignas(os::kCacheLine) std::array<std::atomic<std::int32_t>, kPlots> plot_tenants;
  alignas(os::kCacheLine) std::atomic<bool> stage_taken;  // by a thread of the owner
  std::atomic<std::int32_t> stage_visitors;               // other ranks that are not done with its last use
  alignas(kPage) std::array<std::array<std::byte, kPlotSize>, kPlots> plots;
  std::array<std::byte, kStageSize> stage;
};
static_assert(sizeof(Annex) <= message::Engine::kAnnexSize);

inline constexpr std::int32_t kNoPlot = -1;

// One tenant's hold on a plot, which is free again when all have let go.
class Plot {
 public:
  Plot(Annex& landlord, std::int32_t index)
      : tenants_(&landlord.plot_tenants[index]), data_(landlord.plots[index].data()) {}
  Plot(Plot&& other) noexcept : tenants_(std::exchange(other.tenants_, nullptr)), data_(other.data_) {}
  Plot& operator=(Plot&&) = delete;
  ~Plot() {
    if (tenants_ != nullptr) tenants_->fetch_sub(1, std::memory_order_release);  // pairs with lease()
  }

  template <class Content>
  [[nodiscard]] Content* at(std::size_t offset) const {
    return reinterpret_cast<Content*>(data_ + offset);
  }

 private:
  std::atomic<std::int32_t>* tenants_;
  std::byte* data_;
};

}  // namespace baton::collective
