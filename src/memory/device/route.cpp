#include "memory/device/route.hpp"

#include <cstdio>
#include <mutex>
#include <set>

#include "os/random.hpp"
#include "os/settings.hpp"

namespace baton::memory::device {
namespace {

os::Setting peer_dma("BATON_PEER_DMA", os::Setting::Type::kSwitch, "on",
                     "Let drives and NICs reach device memory directly, where a test pattern shows that they can.");
os::Setting report("BATON_ROUTE_REPORT", os::Setting::Type::kChoice, "staged",
                   "Which routes of files and of the network to device memory are printed, once each.",
                   "off|staged|all");

// Returns the lasting copy, and whether it is new.
std::pair<const char*, bool> keep(std::string text) {
  static std::mutex mutex;
  static auto& texts = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  const auto [kept, is_new] = texts.insert(std::move(text));
  return {kept->c_str(), is_new};
}

}  // namespace

std::string Route::text() const { return fmt::format("{}: {}", direct ? "direct" : "staged", why); }

Route direct(std::string why) { return {true, keep(std::move(why)).first}; }
Route staged(std::string why) { return {false, keep(std::move(why)).first}; }

bool peer_dma_allowed() { return peer_dma.on(); }

void announce(std::string_view from, std::string_view to, Route route) {
  if (report.number() < (route.direct ? 2 : 1)) return;
  const auto [line, is_new] = keep(fmt::format("baton: the route from {} to {} is {}\n", from, to, route.text()));
  if (is_new) std::fputs(line, stderr);
}

void fill_with_test_pattern(std::span<std::byte> bytes) {
  std::uint64_t state = os::random_number();
  for (std::byte& byte : bytes) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    byte = static_cast<std::byte>(state >> 56);
  }
}

}  // namespace baton::memory::device
