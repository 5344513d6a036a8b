#include "collective/node/annex.hpp"

#include <cstring>

namespace baton::collective {

std::int32_t Annex::lease(int tenants, std::size_t bytes) {
  for (std::int32_t index = 0; index < kPlots; ++index) {
    std::int32_t present = plot_tenants[index].load(std::memory_order_relaxed);
    if (present == 0 && plot_tenants[index].compare_exchange_strong(present, tenants, std::memory_order_acquire)) {
      std::memset(plots[index].data(), 0, bytes);
      return index;
    }
  }
  return kNoPlot;
}

}  // namespace baton::collective
