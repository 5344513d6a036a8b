// How data gets to and from device memory.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace baton::memory::device {

// Plain data. Reasons name devices and never files, so there are few, and each is kept until the process ends.
struct Route {
  // "direct: ..." or "staged: ...".
  [[nodiscard]] std::string text() const;

  bool direct = true;  // else the data passes through a buffer in main memory
  const char* why = "nothing was moved";
};

Route direct(std::string why);
Route staged(std::string why);

// False if BATON_PEER_DMA is off. This is then every route of device memory.
bool peer_dma_allowed();
inline constexpr Route kForbidden{false, "BATON_PEER_DMA is off"};
inline constexpr Route kProved{true, "a test pattern came through unchanged"};

// For routes whose user has no other way to learn of them. Prints each line once, as BATON_ROUTE_REPORT asks.
void announce(std::string_view from, std::string_view to, Route route);

// Bytes that are different at each call.
void fill_with_test_pattern(std::span<std::byte> bytes);

}  // namespace baton::memory::device
