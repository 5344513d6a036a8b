// Device memory and DMA queues, as a program sees them. TESTED_MEMORY lists an origin for each rank, or one for all.
#include <unistd.h>

#include <algorithm>
#include <baton/device.hpp>
#include <cstdlib>
#include <cstring>
#include <random>
#include <sstream>

#include "api/harness.hpp"
#include "support/scratch.hpp"

namespace baton::test {
namespace {

using Bytes = std::vector<std::byte>;
constexpr std::size_t kPage = 4096;

std::string origin() {
  const char* listed = std::getenv("TESTED_MEMORY");
  std::istringstream names(listed != nullptr ? listed : "huge");
  std::string name;
  for (int place = 0; place <= rank() && !names.eof(); ++place) std::getline(names, name, ',');
  return name;
}

Bytes pattern(std::size_t size, std::uint32_t seed) {
  Bytes bytes(size);
  std::uint32_t state = seed * 2654435761U + 1;
  for (std::byte *byte = bytes.data(), *end = byte + size; byte != end; ++byte) {
    *byte = static_cast<std::byte>((state = state * 1664525U + 1013904223U) >> 24);
  }
  return bytes;
}

void transfer(void* to, const void* from, std::size_t size) {
  MPI_Sendrecv(from, static_cast<int>(size), MPI_BYTE, 0, 0, to, static_cast<int>(size), MPI_BYTE, 0, 0, MPI_COMM_SELF,
               MPI_STATUS_IGNORE);
}

Region region_with(const Bytes& contents) {
  Region region(origin(), contents.size());
  transfer(region.data(), contents.data(), contents.size());
  return region;
}

testing::AssertionResult same(const Bytes& actual, const Bytes& expected) {
  if (actual.size() == expected.size() && std::memcmp(actual.data(), expected.data(), actual.size()) == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "byte " << std::ranges::mismatch(actual, expected).in1 - actual.begin()
                                     << " differs";
}

testing::AssertionResult holds(const Region& region, const Bytes& expected) {
  Bytes actual(region.size());
  transfer(actual.data(), region.data(), region.size());
  return same(actual, expected);
}

template <class Work>
testing::AssertionResult refuses(Work work, std::string_view words) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << error.what();
  }
  return testing::AssertionFailure() << "it was accepted";
}

struct OneFile : testing::Test {
  void fill(const Bytes& contents) const {
    std::FILE* file = std::fopen(path.c_str(), "w");
    std::fwrite(contents.data(), 1, contents.size(), file);
    std::fclose(file);
  }
  [[nodiscard]] Bytes contents() const {
    Bytes bytes(Storage(path).size());
    std::FILE* file = std::fopen(path.c_str(), "r");
    EXPECT_EQ(std::fread(bytes.data(), 1, bytes.size(), file), bytes.size());
    std::fclose(file);
    return bytes;
  }

  Scratch folder;
  std::string path = folder.path() + "/data";
};

// ---- Memory

TEST(Regions, AreAlignedAndApart) {
  std::mt19937 random(rank());
  std::vector<std::pair<Region, Bytes>> live;
  for (int step = 0; step < 60; ++step) {
    const std::size_t size = 1 + random() % (step % 4 == 0 ? 20'000 : 300);
    const std::size_t alignment = std::size_t{1} << random() % 16;
    Region region(origin(), size, alignment);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(region.data()) % std::max(alignment, size >= kPage ? kPage : 1), 0);
    const Bytes contents = pattern(size, step);
    transfer(region.data(), contents.data(), size);
    live.emplace_back(std::move(region), contents);
    if (step % 3 == 2) live.erase(live.begin() + static_cast<int>(random() % live.size()));
  }
  for (const auto& [region, contents] : live) EXPECT_TRUE(holds(region, contents));
}

TEST(Regions, AreUsedAgainOnceFreed) {
  const Region kept(origin(), 1);
  for (int round = 0; round < 40; ++round) EXPECT_NE(Region(origin(), 3 << 19).data(), nullptr);
}

TEST(Regions, TravelInMessagesAndCollectives) {
  const int next = (rank() + 1) % size();
  const int previous = (rank() + size() - 1) % size();
  for (const int bytes : {8, 5000, 300'000}) {
    const Region out = region_with(pattern(bytes, rank()));
    const Region in(origin(), bytes);
    MPI_Sendrecv(out.data(), bytes, MPI_BYTE, next, 0, in.data(), bytes, MPI_BYTE, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT_TRUE(holds(in, pattern(bytes, previous)));

    Bytes all(bytes);
    for (int other = 0; other < size(); ++other) {
      std::ranges::transform(all, pattern(bytes, other), all.begin(), std::bit_xor());
    }
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(out.data(), in.data(), bytes, MPI_UINT8_T, MPI_BXOR, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(holds(in, all));
    MPI_Allreduce(MPI_IN_PLACE, out.data(), bytes, MPI_UINT8_T, MPI_BXOR, MPI_COMM_WORLD);
    EXPECT_TRUE(holds(out, all));
  }
}

TEST(Regions, ComeFromAllocMemAndServeAsWindows) {
  constexpr int kBytes = 70'000;
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "baton_memory", (" " + origin() + "\r\n").c_str());
  MPI_Info_set(info, "mpi_minimum_memory_alignment", "16384");
  std::byte* base = nullptr;
  MPI_Alloc_mem(kBytes + 8, info, &base);
  MPI_Info_free(&info);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(base) % 16384, 0);
  std::int64_t count = 0;
  transfer(base + kBytes, &count, 8);

  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(base, kBytes + 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  const int next = (rank() + 1) % size();
  const Region given = region_with(pattern(kBytes, rank()));
  const Region got(origin(), kBytes);
  const std::int64_t one = 1;
  MPI_Win_lock_all(0, window);
  MPI_Put(given.data(), kBytes, MPI_BYTE, next, 0, kBytes, MPI_BYTE, window);
  MPI_Win_flush(next, window);
  MPI_Get(got.data(), kBytes, MPI_BYTE, next, 0, kBytes, MPI_BYTE, window);
  MPI_Fetch_and_op(&one, &count, MPI_INT64_T, 0, kBytes, MPI_SUM, window);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  EXPECT_TRUE(holds(got, pattern(kBytes, rank())));
  transfer(&count, base + kBytes, 8);
  EXPECT_EQ(count, rank() == 0 ? size() : 0);
  MPI_Free_mem(base);
}

// ---- MPI's files

using Files = OneFile;

TEST_F(Files, TakeRegionsAtAnyOffsetAndStopAtTheEnd) {
  MPI_File file = MPI_FILE_NULL;
  ASSERT_EQ(MPI_File_open(MPI_COMM_SELF, path.c_str(), MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file),
            MPI_SUCCESS);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  for (const auto& [offset, bytes] : {std::pair(0, 600'000), {100, 20'000}, {4096, 50}, {8192, 16384}}) {
    MPI_File_set_size(file, 0);
    Bytes expected = pattern(bytes, offset);
    MPI_Request request = MPI_REQUEST_NULL;
    const Region written = region_with(expected);
    MPI_File_iwrite_at(file, offset, written.data(), bytes, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    const Bytes stored = contents();
    EXPECT_TRUE(same({stored.begin() + offset, stored.end()}, expected));

    expected.resize(bytes + 9000, std::byte{7});
    const Region read = region_with(Bytes(expected.size(), std::byte{7}));
    MPI_Status status;
    int count = 0;
    MPI_File_read_at(file, offset, read.data(), bytes + 9000, MPI_BYTE, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    EXPECT_EQ(count, bytes);
    EXPECT_TRUE(holds(read, expected));
  }

  MPI_Info info = MPI_INFO_NULL;
  MPI_File_get_info(file, &info);
  std::array<char, MPI_MAX_INFO_VAL> route{};
  int length = route.size();
  int found = 0;
  MPI_Info_get_string(info, "baton_route", &length, route.data(), &found);
  EXPECT_EQ(found != 0, origin() != "huge");
  if (const char* expected = std::getenv("EXPECTED_ROUTE")) {
    EXPECT_TRUE(std::string_view(route.data()).starts_with(expected)) << route.data();
  }
  MPI_Info_free(&info);
  MPI_File_close(&file);
}

TEST_F(Files, TakeRegionsThroughViews) {
  for (const int run : {100, 4096, 5000}) {
    Bytes expected = pattern(8 * 8192, run);
    fill(expected);
    const Bytes packed = pattern(8 * run, 1);
    for (int row = 0; row < 8; ++row) std::copy_n(&packed[row * run], run, &expected[row * 8192]);

    MPI_Datatype rows = MPI_DATATYPE_NULL;
    MPI_Type_vector(8, run, 8192, MPI_BYTE, &rows);
    MPI_Type_commit(&rows);
    MPI_File file = MPI_FILE_NULL;
    ASSERT_EQ(MPI_File_open(MPI_COMM_SELF, path.c_str(), MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_view(file, 0, MPI_BYTE, rows, "native", MPI_INFO_NULL);
    const Region read(origin(), packed.size());
    MPI_File_write_at_all(file, 0, region_with(packed).data(), 8 * run, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, read.data(), 8 * run, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&rows);
    EXPECT_TRUE(same(contents(), expected));
    EXPECT_TRUE(holds(read, packed));
  }
}

// ---- Queues

using Queues = OneFile;

// Descriptors of all shapes in a row, many of them neighbours, between each pair of a file, a region and main memory.
TEST_F(Queues, MoveRandomChainsAsAModelDoes) {
  constexpr std::size_t kSize = 40 * kPage;
  std::mt19937 random(rank());
  std::array<Bytes, 4> model = {pattern(kSize, 0), pattern(kSize, 1), pattern(kSize, 2), pattern(kSize, 3)};
  fill(model[0]);
  const Storage file(path, O_RDWR);
  const std::array<Region, 2> regions = {region_with(model[1]), region_with(model[2])};
  Bytes host = model[3];
  const auto place = [&](std::size_t side, std::size_t at, std::size_t stride) {
    return side == 0 ? Place(file, at, stride)
                     : Place((side == 3 ? host.data() : regions[side - 1].data()) + at, stride);
  };

  for (int round = 0; round < 36; ++round) {
    const std::size_t to = round % 4;
    const std::size_t from = (to + 1 + round / 4 % 3) % 4;
    const std::size_t unit = round < 12 ? kPage : round < 24 ? kPage / 2 : 301;
    const auto gap = [&] { return random() % 3 == 0 ? unit * (random() % 3) : 0; };
    Chain chain;
    std::size_t bytes = 0;
    for (std::size_t to_at = gap(), from_at = gap();; to_at += gap(), from_at += gap()) {
      const std::size_t width = unit * (random() % 4);
      const std::size_t rows = random() % 4 == 0 ? random() % 4 : 1;
      const std::size_t to_stride = width + gap();
      const std::size_t from_stride = width + gap();
      if (std::max(to_at + rows * to_stride, from_at + rows * from_stride) >= std::min(kSize, 100 * unit)) break;
      chain.add(place(to, to_at, to_stride), place(from, from_at, from_stride), width, rows);
      for (std::size_t row = 0; row < rows; ++row, to_at += to_stride, from_at += from_stride, bytes += width) {
        std::memcpy(&model[to][to_at], &model[from][from_at], width);
      }
    }
    DmaQueue queue(1 + static_cast<int>(random() % 8),
                   random() % 2 == 0 ? Completion::kPolling : Completion::kInterrupt);
    const DmaReport report = queue.run(chain);
    EXPECT_EQ(report.direct_bytes + report.staged_bytes, bytes);
    EXPECT_EQ(report.route.direct, report.staged_bytes == 0);
    ASSERT_TRUE(to == 0   ? same(contents(), model[0])
                : to == 3 ? same(host, model[3])
                          : holds(regions[to - 1], model[to]))
        << "in round " << round;
  }
}

TEST_F(Queues, MergeNeighboursIntoBursts) {
  const Bytes expected = pattern(64 * kPage, 1);
  fill(expected);
  const Storage file(path);
  const Region first(origin(), expected.size());
  const Region second(origin(), expected.size());
  Chain read;
  Chain copied;
  Chain alternate;
  for (std::size_t at = 0; at < expected.size(); at += kPage) {
    read.add(first.data() + at, {file, at}, kPage);
    copied.add(second.data() + at, first.data() + at, kPage);
    alternate.add(second.data() + at, first.data() + at, kPage / 2);
  }
  DmaQueue queue;
  for (const Chain* chain : {&read, &copied, &alternate}) EXPECT_EQ(queue.run(*chain).bursts, 1);
  EXPECT_TRUE(holds(second, expected));
}

TEST_F(Queues, KeepSeveralLongChainsInFlight) {
  constexpr std::size_t kEach = 288 * kPage;
  const Bytes expected = pattern(2 * kEach, 1);
  fill(expected);
  const Storage file(path);
  const Region region(origin(), 2 * kEach);
  DmaQueue queue(3);
  const DmaQueue::Ticket read = queue.submit(Chain().add(region.data(), {file, 0}, kEach));
  const DmaQueue::Ticket copied = queue.submit(Chain().add(region.data() + kEach, &expected[kEach], kEach));
  const DmaQueue::Ticket first = queue.wait_any();
  queue.wait(first);
  while (!queue.test(first == read ? copied : read)) usleep(100);
  EXPECT_TRUE(holds(region, expected));
  EXPECT_TRUE(refuses([&] { queue.wait(read); }, "has been spent"));
  EXPECT_TRUE(refuses([&] { static_cast<void>(queue.wait_any()); }, "no chain to wait for"));
  static_cast<void>(queue.submit(Chain().add(region.data(), {file, 0}, 2 * kEach)));  // for the destructor
}

TEST_F(Queues, ReportAFailedChainAndGoOn) {
  fill(pattern(3 * kPage, 1));
  const Storage file(path);
  const Region region(origin(), 8 * kPage);
  DmaQueue queue(2);
  const auto beyond = queue.submit(Chain().add({region.data() + 4 * kPage, kPage}, {file, 0, 4 * kPage}, kPage, 4));
  const auto within = queue.submit(Chain().add(region.data(), {file, 0}, 3 * kPage));
  EXPECT_TRUE(refuses([&] { queue.wait(beyond); }, "which has 12288"));
  const DmaReport report = queue.wait(within);
  EXPECT_EQ(report.direct_bytes + report.staged_bytes, 3 * kPage);
}

// ---- Mistakes

using Mistakes = OneFile;

TEST_F(Mistakes, AboutMemorySayWhatToChange) {
  for (const char* name :
       {"", "gpu", "huge:1", "cuda:", "cuda:-1", "vfio", "vfio:01:00.0", "vfio:01:00.0/6", "dma-buf:../x"}) {
    EXPECT_TRUE(refuses([&] { Region(name, 1); }, "must be huge, p2pmem[:ADDRESS]")) << name;
  }
  EXPECT_TRUE(refuses([] { Region("p2pmem:nvme0", 1); }, "is no PCI address"));
  EXPECT_TRUE(refuses([] { Region(" P2PMEM : FFFF:FF:1F.7 ", 1); }, "no PCI device ffff:ff:1f.7"));
  EXPECT_TRUE(refuses([] { PciDevice("ffff:ff:1f.7"); }, "no PCI device ffff:ff:1f.7"));
  EXPECT_TRUE(refuses([] { Region("dma-buf:absent", 1); }, "name a heap that is in that folder"));
  EXPECT_TRUE(refuses([] { Region("dma-buf:1", 1); }, "descriptor 1 is not an open dma-buf"));
  EXPECT_TRUE(refuses([] { Region(origin(), 1, 48); }, "must be a power of two"));
  EXPECT_TRUE(refuses([] { Region(origin(), -1); }, "no memory has"));
  EXPECT_TRUE(refuses([] { Region("huge", std::size_t{1} << 50); }, "but the machine has"));

  return_errors();
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "baton_memory", "tape");
  void* base = nullptr;
  EXPECT_TRUE(is_error(MPI_Alloc_mem(1, info, &base), MPI_ERR_INFO_VALUE, "baton_memory: the memory is 'tape'"));
  MPI_Info_free(&info);
}

TEST_F(Mistakes, InAChainStartNothing) {
  fill(pattern(kPage, 1));
  const Storage file(path);
  const Region region = region_with(pattern(kPage, 2));
  std::byte* const data = region.data();
  DmaQueue queue;
  const auto refused = [&](Place to, Place from, std::size_t width, std::size_t rows, std::string_view words) {
    return refuses([&] { queue.run(Chain().add(data, {file, 0}, 8).add(to, from, width, rows)); }, words);
  };
  EXPECT_TRUE(refused({file, 0}, data, 8, 1, "was not opened for writing"));
  EXPECT_TRUE(refused({file, 0}, {file, 8}, 8, 1, "descriptor 1 is from a file to a file"));
  EXPECT_TRUE(refused({data, 4}, {file, 0, 8}, 8, 2, "so they overlap"));
  EXPECT_TRUE(refused(data + 4, data, 8, 1, "onto themselves"));
  EXPECT_TRUE(refused(nullptr, data, 8, 1, "null address"));
  EXPECT_TRUE(refused(data, {file, std::uint64_t{1} << 63}, 8, 1, "past the largest offset"));
  EXPECT_TRUE(refused(data, {file, 0}, std::size_t{1} << 40, 1, "beyond the end of their"));
  EXPECT_TRUE(holds(region, pattern(kPage, 2)));
  EXPECT_TRUE(refuses([] { DmaQueue(0); }, "the depth is 0"));
  EXPECT_TRUE(refuses([&] { const Storage opened(folder.path()); }, "must be a regular file or a block device"));
  EXPECT_TRUE(refuses([&] { Storage(path, O_WRONLY | O_APPEND); }, "O_APPEND"));
  EXPECT_TRUE(refuses([&] { Storage(path + "s"); }, "No such file"));
}

}  // namespace
}  // namespace baton::test
