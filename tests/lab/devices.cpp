// What test_devices.py runs in its guests.
//
//   copy FROM TO ORIGIN   copies a file or a drive through a region, and prints both routes
//   prove PATH ORIGIN     prints both routes, and moves nothing
//   relay PATH ORIGIN     rank 0 reads a file into a region and sends it to rank 1, which compares it
//   edu ADDRESS ORIGIN    has QEMU's edu device write into a region
//   import ORIGIN         takes a region's dma-buf as if it were the program's own
//   allocate ORIGIN SIZE
#include <unistd.h>

#include <algorithm>
#include <array>
#include <baton/baton.hpp>
#include <baton/device.hpp>
#include <cstdio>
#include <fstream>
#include <numeric>

namespace {

void require(bool holds, const char* claim) {
  if (!holds) throw std::runtime_error(std::string("it is not so that ") + claim);
}

void print(const char* what, baton::Route route) {
  std::printf("%s is %s: %s\n", what, route.direct ? "direct" : "staged", route.why);
}

// One half of the region is written out while the other is filled.
void copy(const baton::Storage& from, const baton::Storage& to, const std::string& origin) {
  constexpr std::size_t kHalf = 1 << 20;
  const baton::Region region(origin, 2 * kHalf);
  print("reading", from.route_to(region.data()));
  print("writing", to.route_from(region.data()));
  baton::DmaQueue queue;
  std::size_t direct = 0;
  std::size_t staged = 0;
  for (std::uint64_t at = 0, size = from.size(); at < size + kHalf; at += kHalf) {
    const auto half = [&](std::uint64_t offset) { return region.data() + offset % (2 * kHalf); };
    baton::Chain chain;
    if (at < size) chain.add(half(at), {from, at}, std::min(kHalf, size - at));
    if (at != 0) chain.add({to, at - kHalf}, half(at - kHalf), std::min(kHalf, size + kHalf - at));
    const baton::DmaReport report = queue.run(chain);
    direct += report.direct_bytes;
    staged += report.staged_bytes;
  }
  to.sync();
  std::printf("%zu bytes direct, %zu staged\n", direct, staged);
}

void relay(const baton::Communicator& world, const std::string& path, const std::string& origin) {
  const baton::Storage file(path);
  const baton::Region region(origin, file.size());
  if (world.rank() == 0) {
    print("reading", baton::DmaQueue().run(baton::Chain().add(region.data(), {file, 0}, region.size())).route);
    return world.send(region, 1);
  }
  world.receive(region, 0);
  std::vector<char> expected(region.size());
  std::ifstream(path).read(expected.data(), std::ssize(expected));
  require(std::ranges::equal(region.as<char>(), expected), "the message equals the file");
  std::puts("the block has arrived");
}

// The device copies between the bus and a page of its own, of which QEMU lets it use all but the last byte.
void drive_edu(const baton::PciDevice& device, const std::string& origin) {
  constexpr std::size_t kBytes = 2048;
  constexpr std::uint64_t kOwnPage = 0x40000;
  constexpr std::uint64_t kBusy = 1;
  constexpr std::uint64_t kOutward = 2;
  const auto registers = device.registers<std::uint64_t>(0).subspan(0x80 / 8);
  const auto transfer = [&](std::uint64_t from, std::uint64_t to, std::uint64_t command) {
    registers[0] = from;
    registers[1] = to;
    registers[2] = kBytes;
    registers[3] = command;
    while ((registers[3] & kBusy) != 0) usleep(10'000);
  };
  const baton::Region source("huge", 4096);
  const baton::Region before(origin, 4096);  // so that the target is not where the BAR starts
  const baton::Region target(origin, 4096);
  std::iota(source.as<int>().begin(), source.as<int>().end(), getpid());
  std::ranges::fill(target, std::byte{0});
  const baton::DmaMapping from = device.map(source);
  const baton::DmaMapping to = device.map(target);
  transfer(from.address(), kOwnPage, kBusy);
  transfer(kOwnPage, to.address(), kBusy | kOutward);
  require(std::equal(source.begin(), source.begin() + kBytes, target.begin()), "the region holds what was sent");
  std::printf("the device has written into the region, which %s a dma-buf\n", target.dma_buf() >= 0 ? "has" : "lacks");
  static_cast<void>(device.map(source.as().subspan(1)));
}

void take_over(const std::string& origin) {
  const baton::Region exported(origin, 8192);
  std::iota(exported.as<int>().begin(), exported.as<int>().end(), 1);
  const baton::Region imported("dma-buf:" + std::to_string(exported.dma_buf()), exported.dma_buf_offset() + 8192);
  require(std::ranges::equal(imported.as().last(8192), exported), "both are the same memory");
  std::puts("the dma-buf is shared");
}

}  // namespace

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  const baton::Session session;
  if (words.at(0) == "copy") {
    copy(baton::Storage(words.at(1)), baton::Storage(words.at(2), O_WRONLY | O_CREAT), words.at(3));
  } else if (words[0] == "prove") {
    const baton::Storage file(words.at(1), O_RDWR);
    const baton::Region region(words.at(2), 4096);
    print("reading", file.route_to(region.data()));
    print("writing", file.route_from(region.data()));
  } else if (words[0] == "relay") {
    relay(session.world(), words.at(1), words.at(2));
  } else if (words[0] == "edu") {
    drive_edu(baton::PciDevice(words.at(1)), words.at(2));
  } else if (words[0] == "import") {
    take_over(words.at(1));
  } else {
    const baton::Region region(words.at(1), std::stoull(words.at(2)));
  }
  return 0;
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
