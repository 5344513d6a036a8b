#include "transport/ofi/device_routes.hpp"

#include <algorithm>

#include "os/error.hpp"

namespace baton::transport::ofi {
namespace {

namespace device = memory::device;
using device::Route;

constexpr std::size_t kPatternSize = 16 << 10;
constexpr os::Nanoseconds kPatience = 10 * os::kSecond;

constexpr Route kNoDmaBuf{false, "a NIC takes such memory only as a dma-buf, and this is none"};
constexpr Route kRefused{false, "the NIC's driver refuses to register it"};
constexpr Route kNoScratch{false, "there is no device memory for a test pattern: leave 16 KiB of it free"};
constexpr Route kChanged{false, "a test pattern did not arrive unchanged: if an IOMMU translates, boot with iommu=pt"};

// Repeats `post` until the provider takes it. Returns whether it then completed.
template <class Post>
bool complete(Fabric& fabric, Post post) {
  int result = Fabric::kAgain;
  for (const os::Nanoseconds deadline = os::now() + kPatience; os::now() < deadline;) {
    if (result == Fabric::kAgain) result = post();
    if (result != 0 && result != Fabric::kAgain) return false;
    if (const std::span<const Completion> done = fabric.poll(); !done.empty()) return done[0].error == 0;
  }
  return false;
}

}  // namespace

Route prove_route(Fabric& fabric, const memory::dma::Site& site, std::span<std::byte> bytes, Access access) {
  const bool reading = access == Access::kRead;
  std::vector<std::byte> host(bytes.size());
  std::vector<std::byte> seen(bytes.size());
  site.load(bytes.data(), seen);
  std::ranges::transform(seen, host.begin(), [](std::byte byte) { return ~byte; });

  const Fabric::Address self = fabric.resolve(fabric.name());
  auto there = fabric.register_unproved({bytes.data(), bytes.size(), site.arena->region.kind},
                                        reading ? Access::kRead : Access::kWrite);
  auto here = fabric.register_unproved({host.data(), host.size()}, reading ? Access::kNone : Access::kRead);
  if (!there.region || !here.region) return kRefused;
  Operation operation;
  const bool completed = complete(fabric, [&] {
    return reading ? fabric.read(self, there.remote, 0, host, here.descriptor, operation)
                   : fabric.write(self, there.remote, 0, host, here.descriptor, operation);
  });
  if (fabric.binds_memory()) {
    there = {};
    here = {};
  }
  fabric.close();
  site.load(bytes.data(), seen);
  return completed && seen == host ? device::kProved : kChanged;
}

bool DeviceRoutes::allow(Fabric& fabric, memory::Region region, Access access) {
  const auto arena = device::foreign_arena_at(region.data);
  if (!arena) return true;
  const bool reading = access == Access::kRead;
  memory::dma::Site site;
  try {
    site = memory::dma::Site::of(region.data, region.size);
  } catch (const Error&) {
    return false;  // whoever stages it reports that
  }
  const std::string origin = arena->origin.name();
  const std::tuple key(origin, site.gpu, reading);
  const bool imported = arena->dma_buf && device::is_indivisible(arena->origin);
  const auto known = known_.find(key);
  if (known != known_.end() && (!imported || known->second.arena.lock() == arena)) return known->second.direct;

  Route route;
  try {
    route = find(fabric, site, region, access);
  } catch (const Error& error) {
    if (error.cause() == Cause::kBuffer) return false;
    route = device::staged(error.what());
  }
  const std::string nic = fabric.device();
  device::announce(reading ? origin : nic, reading ? nic : origin, route);
  // Another buffer, or the same one later, may fare better with these two.
  if (route.why != kNoScratch.why && route.why != kRefused.why) known_[key] = {route.direct, arena};
  return route.direct;
}

Route DeviceRoutes::find(Fabric& fabric, const memory::dma::Site& site, memory::Region region, Access access) {
  if (!device::peer_dma_allowed()) return device::kForbidden;
  if (site.gpu == nullptr && !site.arena->dma_buf) return kNoDmaBuf;
  if (site.gpu == nullptr && !fabric.takes_dma_buf()) {
    return device::staged(
        fmt::format("{} takes no dma-buf here: that needs libfabric 1.20 or later, and a provider with FI_HMEM",
                    fabric.provider()));
  }
  if (!fabric.register_unproved(region, access).region) return kRefused;

  // With no memory to spare, as in a program's own dma-buf, what is about to be sent can still serve as the pattern.
  const device::Block scratch = site.scratch(kPatternSize);
  if (!scratch && access != Access::kRead) return kNoScratch;
  if (!scratch) return prove_route(*make_twin_(), site, {region.data, std::min(region.size, kPatternSize)}, access);
  std::vector<std::byte> pattern(kPatternSize);
  device::fill_with_test_pattern(pattern);
  site.store(pattern, scratch.get());
  return prove_route(*make_twin_(), site, {scratch.get(), kPatternSize}, access);
}

}  // namespace baton::transport::ofi
