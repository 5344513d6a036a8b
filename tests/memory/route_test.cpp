// The proof of a NIC's route, on memory that every provider can register.
#include <gtest/gtest.h>

#include "transport/ofi/device_routes.hpp"
#include "transport/ofi/frame.hpp"

namespace baton::transport::ofi {
namespace {

namespace device = memory::device;

TEST(NetworkProof, MovesThePatternInBothDirections) {
  constexpr std::size_t kSize = 16 << 10;
  const device::Block block = device::allocate(device::Origin::parse("huge"), kSize);
  const std::span bytes(block.get(), kSize);
  for (const Access access : {Access::kRead, Access::kWrite}) {
    device::fill_with_test_pattern(bytes);
    const std::vector before(bytes.begin(), bytes.end());
    Fabric fabric(2, kLargestFrame, std::getenv("LAB_HOSTS") == nullptr);
    const device::Route route = prove_route(fabric, memory::dma::Site::of(block.get(), kSize), bytes, access);
    EXPECT_TRUE(route.direct) << route.why;
    EXPECT_EQ(std::ranges::equal(before, bytes), access == Access::kRead);
    std::printf("proved on %s\n", fabric.provider().c_str());
  }
}

}  // namespace
}  // namespace baton::transport::ofi
