#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <thread>

#include "api/file_fixture.hpp"

namespace baton::test {
namespace {

// Random views and hints against a model of the file. All ranks draw the same numbers.
class RandomFileTest : public FileTest {
 protected:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  HintList draw_hints() {
    const auto policy = [&] { return std::array{"automatic", "enable", "disable"}[below(3)]; };
    const auto window = [&] { return std::to_string(64 << below(9) | below(2)); };
    return {{"romio_cb_write", policy()},     {"romio_cb_read", policy()},
            {"romio_ds_write", policy()},     {"romio_ds_read", policy()},
            {"cb_buffer_size", window()},     {"cb_nodes", std::to_string(1 + below(size()))},
            {"ind_rd_buffer_size", window()}, {"ind_wr_buffer_size", window()}};
  }

  // Deals out the blocks of a tile, some to nobody, and sets this rank's view. Returns each rank's offsets in a tile.
  std::vector<std::vector<int>> deal(int displacement, int& extent) {
    std::vector<std::vector<int>> offsets(size());
    std::vector<int> lengths;
    std::vector<int> starts;
    const bool even = below(2) == 0;
    const int longest = 1 << below(8);
    const int owners = size() + below(2);
    extent = 0;
    for (int block = 0, blocks = even ? owners * (1 + below(3)) : 1 + below(20); block < blocks; ++block) {
      const int length = even ? longest : 1 + below(longest);
      const int owner = even ? block % owners : below(owners);
      for (int i = 0; i < length && owner < size(); ++i) offsets[owner].push_back(extent + i);
      if (owner == rank()) {
        lengths.push_back(length);
        starts.push_back(extent);
      }
      extent += length;
    }
    MPI_Datatype blocks = MPI_DATATYPE_NULL;
    MPI_Type_indexed(static_cast<int>(lengths.size()), lengths.data(), starts.data(), MPI_BYTE, &blocks);
    set_view(displacement, MPI_BYTE, resized(keep(blocks), extent), below(4) == 0 ? "external32" : "native");
    return offsets;
  }

  void access(bool writing, int position, void* data, int items, MPI_Datatype type) {
    const int form = below(6);
    MPI_File_seek(file, position, MPI_SEEK_SET);
    if (writing) {
      if (form == 0) MPI_File_write(file, data, items, type, &status);
      if (form == 1) MPI_File_iwrite_at(file, position, data, items, type, &request);
      if (form == 2) MPI_File_write_at_all_c(file, position, data, items, type, &status);
      if (form == 3) MPI_File_iwrite_all(file, data, items, type, &request);
      if (form == 4) MPI_File_write_all(file, data, items, type, &status);
      if (form == 5) MPI_File_write_at_all_begin(file, position, data, items, type);
      if (form == 5) MPI_File_write_at_all_end(file, data, &status);
    } else {
      if (form == 0) MPI_File_read_at(file, position, data, items, type, &status);
      if (form == 1) MPI_File_iread_c(file, data, items, type, &request);
      if (form == 2) MPI_File_read_at_all(file, position, data, items, type, &status);
      if (form == 3) MPI_File_iread_at_all(file, position, data, items, type, &request);
      if (form == 4) MPI_File_read_all(file, data, items, type, &status);
      if (form == 5) MPI_File_read_all_begin(file, data, items, type);
      if (form == 5) MPI_File_read_all_end(file, data, &status);
    }
    if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);
  }

  void run_case(int seed) {
    random_.seed(seed);
    Bytes model(below(2) * below(20000), 0xee);
    set_contents(model);
    open(MPI_MODE_RDWR, draw_hints());
    MPI_File_set_atomicity(file, below(8) == 0 ? 1 : 0);
    const int displacement = below(100);
    int extent = 0;
    const std::vector<std::vector<int>> tiles = deal(displacement, extent);
    const auto offset_of = [&](int owner, int position) -> std::size_t {
      const int held = static_cast<int>(tiles[owner].size());
      return displacement + position / held * extent + tiles[owner][position % held];
    };
    const int step = 1 + below(2);
    MPI_Datatype type = resized(MPI_BYTE, step);

    int start = 0;
    Bytes data;
    for (int owner = 0; owner < size(); ++owner) {
      const int position = below(2) * below(300);
      const int items = tiles[owner].empty() || below(8) == 0 ? 0 : below(1200);
      if (owner == rank()) start = position;
      for (int i = 0; i < items; ++i) {
        const std::size_t offset = offset_of(owner, position + i);
        model.resize(std::max(model.size(), offset + 1));
        model[offset] = 1 + below(200);
        if (owner == rank()) data.insert(data.end(), step, model[offset]);
      }
    }
    access(true, start, data.data(), static_cast<int>(data.size()) / step, type);
    EXPECT_EQ(count() * step, std::ssize(data));
    EXPECT_TRUE(contents() == model);

    const int wanted = below(1500);
    Bytes expected(wanted * step, 0xff);
    data = expected;
    int present = 0;
    for (; present < wanted && !tiles[rank()].empty() && offset_of(rank(), start + present) < model.size(); ++present) {
      expected[present * step] = model[offset_of(rank(), start + present)];
    }
    access(false, start, data.data(), wanted, type);
    EXPECT_EQ(count(), present);
    EXPECT_TRUE(data == expected);
  }

 private:
  std::mt19937 random_;
};

TEST_F(RandomFileTest, EveryFormAgreesWithAModel) {
  const char* asked = std::getenv("FILE_CASES");
  for (int seed = 0; seed < (asked != nullptr ? std::atoi(asked) : 60); ++seed) {
    SCOPED_TRACE(seed);
    run_case(seed);
  }
}

TEST_F(FileTest, SeekingToTheEndOfALargeFileGivesItsSize) {
  constexpr MPI_Offset kSize = (MPI_Offset{5} << 30) + 12;
  open();
  MPI_File_set_size(file, kSize);
  MPI_Offset place = 0;
  MPI_File_seek(file, 0, MPI_SEEK_END);
  MPI_File_get_position(file, &place);
  EXPECT_EQ(place, kSize);

  set_view(4, MPI_INT, resized(MPI_INT, 16));
  MPI_File_seek(file, -1, MPI_SEEK_END);
  MPI_File_get_position(file, &place);
  MPI_File_get_byte_offset(file, place, &place);
  EXPECT_EQ(place, kSize - 8);
}

TEST_F(FileTest, AFiletypeOfSizeZeroTakesPartWithNothing) {
  open(MPI_MODE_CREATE | MPI_MODE_RDWR, {{"romio_cb_write", "enable"}});
  MPI_Datatype nothing = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(0, MPI_BYTE, &nothing);
  keep(nothing);
  set_view(rank(), MPI_BYTE, rank() == 0 ? nothing : MPI_BYTE);
  unsigned char byte = 7;
  MPI_File_write_all(file, &byte, rank() == 0 ? 0 : 1, MPI_BYTE, &status);
  EXPECT_EQ(std::ranges::count(contents(), 7), size() - 1);
  set_view(0, MPI_BYTE, nothing);
  MPI_File_seek(file, 0, MPI_SEEK_END);
  MPI_File_read_all(file, &byte, 1, MPI_BYTE, &status);
  EXPECT_EQ(count(), 0);
  let_errors_return();
  EXPECT_TRUE(is_error(MPI_File_write_all(file, &byte, 1, MPI_BYTE, &status), MPI_ERR_ARG, "filetype is empty"));
}

TEST_F(FileTest, OverlappingCollectiveWritesLeaveTheGapsAlone) {
  set_contents(Bytes(400, 9));
  open(MPI_MODE_RDWR, {{"romio_cb_write", "enable"}});
  set_view(0, MPI_BYTE, resized(MPI_BYTE, 2));
  MPI_File_write_all(file, Bytes(200, 1).data(), 200, MPI_BYTE, &status);
  const Bytes after = contents();
  for (int i = 0; i < 400; ++i) EXPECT_EQ(after[i], i % 2 == 0 ? 1 : 9);
}

TEST_F(FileTest, TilesMayInterleaveOrRepeat) {
  set_contents({0, 1, 2, 3, 4, 5});
  open(MPI_MODE_RDONLY);
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 3, MPI_BYTE, &column);
  Bytes got(6);
  set_view(0, MPI_BYTE, resized(keep(column), 1));
  MPI_File_read_all(file, got.data(), 6, MPI_BYTE, &status);
  EXPECT_EQ(got, (Bytes{0, 3, 1, 4, 2, 5}));
  set_view(2, MPI_BYTE, resized(MPI_BYTE, 0));
  MPI_File_read_all(file, got.data(), 6, MPI_BYTE, &status);
  EXPECT_EQ(got, Bytes(6, 2));
}

// Even ranks sieve, and odd ones write single bytes, each through a handle of its own.
TEST_F(FileTest, SievingNeverLosesAnotherRanksBytes) {
  constexpr int kBytes = 2000;
  open(MPI_MODE_CREATE | MPI_MODE_WRONLY, {}, MPI_COMM_SELF);
  interleave(1);
  const Bytes mine(kBytes, 1 + rank());
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < kBytes; ++i) {
    if (rank() % 2 != 0 || i % 4 == 0)
      MPI_File_write_at(file, i, mine.data(), rank() % 2 == 0 ? kBytes - i : 1, MPI_BYTE, &status);
  }
  Bytes expected(kBytes * size());
  for (int i = 0; i < kBytes * size(); ++i) expected[i] = 1 + i % size();
  EXPECT_TRUE(contents() == expected);
}

TEST_F(FileTest, AtomicModeShowsWholeWritesOnly) {
  constexpr int kBytes = 1000;
  set_contents(Bytes(3 * kBytes));
  open(MPI_MODE_RDWR, {{"ind_wr_buffer_size", "256"}, {"ind_rd_buffer_size", "256"}});
  set_view(0, MPI_BYTE, resized(MPI_BYTE, 3));
  MPI_File_set_atomicity(file, 1);
  for (int round = 0; round < 50; ++round) {
    const Bytes mine(kBytes, round * size() + rank());
    Bytes got(kBytes);
    MPI_File_iwrite_at(file, 0, mine.data(), kBytes, MPI_BYTE, &request);
    MPI_File_read_at(file, 0, got.data(), kBytes, MPI_BYTE, &status);
    MPI_Wait(&request, &status);
    EXPECT_EQ(std::ranges::count(got, got[0]), kBytes);
  }
}

TEST_F(FileTest, ManyNonblockingAccessesEndInAnyOrder) {
  constexpr int kAccesses = 300;
  open();
  interleave(2);
  Bytes mine(8 * kAccesses);
  std::iota(mine.begin(), mine.end(), rank());
  std::vector<MPI_Request> requests(kAccesses);
  for (int i = 0; i < kAccesses; ++i) {
    (i % 10 == 0 ? MPI_File_iwrite_all : MPI_File_iwrite)(file, &mine[8 * i], 8, MPI_BYTE, &requests[i]);
  }
  MPI_Request_free(&requests[1]);
  if (rank() % 2 == 0) std::ranges::reverse(requests);
  for (MPI_Request& each : requests) MPI_Wait(&each, &status);
  MPI_File_sync(file);
  Bytes got(mine.size());
  MPI_File_read_at_all(file, 0, got.data(), 8 * kAccesses, MPI_BYTE, &status);
  EXPECT_TRUE(got == mine);
}

TEST_F(FileTest, AFineViewOfMuchDataTakesLittleMemory) {
  const auto peak = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss << 10;
  };
  const Bytes mine(2 << 20, 1);  // a list of its runs would take 32 MiB
  open();
  interleave(1);
  [[maybe_unused]] const auto before = peak();
  MPI_File_write_all(file, mine.data(), static_cast<int>(mine.size()), MPI_BYTE, &status);
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)  // which take memory of their own
  EXPECT_LT(peak() - before, 24 << 20);
#endif
  EXPECT_TRUE(contents() == Bytes(mine.size() * size(), 1));
}

TEST_F(FileTest, TheSharedPointerGivesEachPlaceOutOnce) {
  constexpr int kEach = 40;
  open();
  set_view(0, MPI_INT, MPI_INT);
  const auto append = [&](int first) {
    for (int value = first; value < first + kEach; ++value) {
      MPI_Request own = MPI_REQUEST_NULL;
      if (value % 2 == 0) MPI_File_write_shared(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
      if (value % 2 != 0) MPI_File_iwrite_shared(file, &value, 1, MPI_INT, &own);
      MPI_Wait(&own, MPI_STATUS_IGNORE);
    }
  };
  std::thread other(append, 2 * rank() * kEach);
  append((2 * rank() + 1) * kEach);
  other.join();
  MPI_File_seek_shared(file, 0, MPI_SEEK_CUR);
  MPI_Offset position = 0;
  MPI_File_get_position_shared(file, &position);
  std::vector<int> expected(2 * kEach * size());
  EXPECT_EQ(position, std::ssize(expected));
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<int> got(expected.size());
  MPI_File_read_at(file, 0, got.data(), static_cast<int>(got.size()), MPI_INT, &status);
  std::ranges::sort(got);
  EXPECT_EQ(got, expected);
}

TEST_F(FileTest, OrderedAccessFollowsRanksFromTheSharedPointer) {
  set_contents({9, 9});
  open(MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND);
  const Bytes mine(rank(), rank());
  MPI_File_write_ordered(file, mine.data(), rank(), MPI_BYTE, &status);
  set_view(MPI_DISPLACEMENT_CURRENT, MPI_BYTE, MPI_BYTE);
  MPI_File_write_ordered_begin(file, mine.data(), rank(), MPI_BYTE);
  MPI_File_write_ordered_end(file, mine.data(), &status);
  Bytes expected{9, 9};
  for (int turn = 0; turn < 2 * size(); ++turn) expected.insert(expected.end(), turn % size(), turn % size());
  EXPECT_EQ(contents(), expected);

  open(MPI_MODE_RDONLY);
  MPI_File_seek_shared(file, -size() * (size() - 1) / 2, MPI_SEEK_END);
  Bytes got(rank());
  MPI_File_read_ordered(file, got.data(), rank(), MPI_BYTE, &status);
  EXPECT_EQ(got, mine);
  unsigned char byte = 0;
  MPI_File_read_shared(file, &byte, 1, MPI_BYTE, &status);
  EXPECT_EQ(count(), 0);
}

TEST_F(FileTest, AReadStopsItsPointerAtTheEnd) {
  set_contents({1, 2, 3});
  open(MPI_MODE_RDONLY);
  Bytes got(8);
  MPI_File_read(file, got.data(), 8, MPI_BYTE, &status);
  MPI_Offset position = 0;
  MPI_File_get_position(file, &position);
  EXPECT_EQ(position, 3);
}

TEST_F(FileTest, External32ScalesPortableTypesAndSwapsBytes) {
  open();
  MPI_Datatype column = MPI_DATATYPE_NULL;
  const int sizes[] = {2, size()};
  const int subsizes[] = {2, 1};
  const int starts[] = {0, rank()};
  MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_C, MPI_LONG, &column);
  set_view(0, MPI_LONG, keep(column), "external32");
  const long mine[] = {rank(), -2};
  MPI_File_write_all(file, mine, 2, MPI_LONG, &status);
  EXPECT_EQ(count(MPI_LONG), 2);
  Bytes expected;
  for (int other = 0; other < size(); ++other)
    expected.insert(expected.end(), {0, 0, 0, static_cast<unsigned char>(other)});
  for (int other = 0; other < size(); ++other) expected.insert(expected.end(), {0xff, 0xff, 0xff, 0xfe});
  EXPECT_EQ(contents(), expected);

  const auto extent_of = [&](MPI_Datatype type) {
    MPI_Aint extent = 0;
    MPI_File_get_type_extent(file, type, &extent);
    return extent;
  };
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector_c(3, 2, 5, MPI_LONG, &type);
  EXPECT_EQ(extent_of(keep(type)), 12 * 4);
  MPI_Type_create_hvector(3, 2, 100, MPI_LONG, &type);
  EXPECT_EQ(extent_of(keep(type)), 208);
  const int places[] = {1, 7};
  MPI_Type_create_indexed_block(2, 3, places, MPI_LONG, &type);
  EXPECT_EQ(extent_of(keep(type)), 9 * 4);
  const int cyclic = MPI_DISTRIBUTE_CYCLIC;
  const int length = 10;
  MPI_Type_create_darray(2, 1, 1, &length, &cyclic, &places[0], &sizes[0], MPI_ORDER_C, MPI_LONG, &type);
  EXPECT_EQ(extent_of(keep(type)), 10 * 4);
  EXPECT_EQ(extent_of(MPI_LONG_INT), 8);
  EXPECT_EQ(extent_of(MPI_2INT), 8);
}

TEST_F(FileTest, External32RecordsMayStraddleWindows) {
  struct Record {
    char letter;
    long number;
    double values[2];
    bool operator==(const Record&) const = default;
  };
  const int lengths[] = {1, 1, 2};
  const MPI_Aint places[] = {offsetof(Record, letter), offsetof(Record, number), offsetof(Record, values)};
  const MPI_Datatype members[] = {MPI_CHAR, MPI_LONG, MPI_DOUBLE};
  MPI_Datatype record = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(3, lengths, places, members, &record);
  keep(record);
  std::vector<Record> mine(50);
  for (int i = 0; i < 50; ++i) mine[i] = {static_cast<char>(i), -i - rank(), {i * 0.5, i * 1e100}};
  Bytes packed(50 * 21);
  MPI_Aint used = 0;
  MPI_Pack_external("external32", mine.data(), 50, record, packed.data(), std::ssize(packed), &used);

  open(MPI_MODE_CREATE | MPI_MODE_RDWR,
       {{"ind_wr_buffer_size", "67"}, {"cb_buffer_size", "71"}, {"romio_cb_read", "enable"}});
  set_view(rank() * used, MPI_BYTE, MPI_BYTE, "external32");
  MPI_File_write(file, mine.data(), 50, record, &status);
  EXPECT_EQ(std::memcmp(contents().data() + rank() * used, packed.data(), used), 0);
  std::vector<Record> got(50);
  MPI_File_read_at_all(file, 0, got.data(), 50, record, &status);
  EXPECT_EQ(count(record), 50);
  EXPECT_TRUE(got == mine);
}

// Each int is stored as three decimal digits.
TEST_F(FileTest, ARegisteredRepresentationConvertsInPieces) {
  const auto read = [](void* user, MPI_Datatype, int items, void* stored, MPI_Offset position, void*) -> int {
    for (int i = 0; i < items; ++i) {
      static_cast<int*>(user)[position + i] = std::stoi(std::string(static_cast<char*>(stored) + 3 * i, 3));
    }
    return MPI_SUCCESS;
  };
  const auto write = [](void* user, MPI_Datatype, int items, void* stored, MPI_Offset position, void*) -> int {
    for (int i = 0; i < items; ++i) {
      const int value = static_cast<int*>(user)[position + i];
      if (value < 0) return MPI_ERR_ARG;
      std::to_string(1000 + value).copy(static_cast<char*>(stored) + 3 * i, 3, 1);
    }
    return MPI_SUCCESS;
  };
  const auto extent = [](MPI_Datatype, MPI_Aint* bytes, void*) -> int { return *bytes = 3, MPI_SUCCESS; };
  EXPECT_EQ(MPI_Register_datarep("digits", read, write, extent, nullptr), MPI_SUCCESS);
  EXPECT_TRUE(is_error(MPI_Register_datarep("digits", read, write, extent, nullptr), MPI_ERR_DUP_DATAREP));

  open(MPI_MODE_CREATE | MPI_MODE_RDWR, {{"cb_buffer_size", "64"}});
  MPI_Datatype spread = MPI_DATATYPE_NULL;
  MPI_Type_vector(100, 1, size(), MPI_INT, &spread);
  set_view(3 * rank(), MPI_INT, keep(spread), "digits");
  std::vector<int> mine(100);
  for (int i = 0; i < 100; ++i) mine[i] = i * size() + rank();
  MPI_File_iwrite_all(file, mine.data(), 100, MPI_INT, &request);
  MPI_Wait(&request, &status);
  EXPECT_EQ(std::memcmp(contents().data(), "000001002003", 12), 0);
  std::vector<int> got(100);
  MPI_File_read_at_all(file, 0, got.data(), 100, MPI_INT, &status);
  EXPECT_EQ(got, mine);

  let_errors_return();
  if (rank() == 0) mine[70] = -1;
  EXPECT_TRUE(is_error(MPI_File_write_at_all(file, 0, mine.data(), 100, MPI_INT, &status),
                       rank() == 0 ? MPI_ERR_CONVERSION : MPI_SUCCESS));
}

TEST_F(FileTest, TellsWhatItWasGiven) {
  const std::string plain = std::exchange(path, "UFS:" + path);
  constexpr int kMode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
  open(kMode,
       {{"cb_buffer_size", " 4096 "}, {"cb_nodes", "many"}, {"romio_ds_write", "Disable"}, {"file_perm", "600"}});
  path = plain;
  EXPECT_EQ(MPI_File_f2c(MPI_File_c2f(file)), file);
  int amode = 0;
  MPI_File_get_amode(file, &amode);
  EXPECT_EQ(amode, kMode);
  MPI_File_preallocate(file, 100);
  MPI_File_preallocate(file, 10);
  EXPECT_EQ(contents(), Bytes(100));

  MPI_Info info = MPI_INFO_NULL;
  MPI_File_get_info(file, &info);
  const HintList expected{{"cb_buffer_size", "4096"},
                          {"cb_nodes", std::to_string(std::min(size(), 4))},
                          {"romio_ds_write", "disable"},
                          {"file_perm", "0600"},
                          {"filename", path}};
  for (const auto& [key, value] : expected) {
    char text[MPI_MAX_INFO_VAL] = "";
    int length = sizeof text;
    int found = 0;
    MPI_Info_get_string(info, key, &length, text, &found);
    EXPECT_EQ(text, value);
  }
  MPI_Info_free(&info);

  set_view(5, MPI_INT, resized(MPI_INT, 12), "internal");
  MPI_Offset displacement = 0;
  MPI_Datatype etype = MPI_DATATYPE_NULL;
  MPI_Datatype filetype = MPI_DATATYPE_NULL;
  char datarep[MPI_MAX_DATAREP_STRING];
  MPI_File_get_view(file, &displacement, &etype, &filetype, datarep);
  MPI_Aint extent = 0;
  MPI_File_get_type_extent(file, keep(filetype), &extent);
  EXPECT_EQ(displacement, 5);
  EXPECT_EQ(etype, MPI_INT);
  EXPECT_EQ(extent, 12);
  EXPECT_STREQ(datarep, "internal");
  MPI_File_close(&file);
  EXPECT_NE(access(path.c_str(), F_OK), 0);
}

}  // namespace
}  // namespace baton::test
