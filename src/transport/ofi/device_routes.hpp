// Whether the NIC may reach the allocator's device memory itself. If not, messages carry its bytes in packets.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "memory/device/route.hpp"
#include "memory/dma/site.hpp"
#include "transport/ofi/fabric.hpp"

namespace baton::transport::ofi {

class DeviceRoutes {
 public:
  // `make_twin` opens a second endpoint on the same NIC, so that a proof disturbs no traffic.
  explicit DeviceRoutes(std::function<std::unique_ptr<Fabric>()> make_twin) : make_twin_(std::move(make_twin)) {}

  // For memory that is about to be registered. True for all but the allocator's device memory. The first call for each
  // origin and direction proves and announces the route.
  bool allow(Fabric& fabric, memory::Region region, Access access);

 private:
  memory::device::Route find(Fabric& fabric, const memory::dma::Site& site, memory::Region region, Access access);

  std::function<std::unique_ptr<Fabric>()> make_twin_;
  // By the origin's name, its GPU, and whether the NIC reads. A descriptor's number may be reused, so a program's own
  // dma-buf is known only while its arena lives.
  struct Known {
    bool direct;
    std::weak_ptr<const memory::device::Arena> arena;
  };
  std::map<std::tuple<std::string, const memory::cuda::Context*, bool>, Known> known_;
};

// Has an endpoint read registered memory through the NIC, or write a test pattern there, and closes it. A read changes
// nothing.
memory::device::Route prove_route(Fabric& fabric, const memory::dma::Site& site, std::span<std::byte> bytes,
                                  Access access);

}  // namespace baton::transport::ofi
