// Point-to-point calls on device memory. Ranks 0 and 1 talk; any others only pass the barriers.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <random>
#include <thread>

#include "gpu/device.hpp"

namespace baton::test {
namespace {

constexpr int kLarge = 300'000;
const MPI_Comm kWorld = MPI_COMM_WORLD;

void send(const void* data, int count, MPI_Datatype type = MPI_BYTE, int tag = 0) {
  MPI_Send(data, count, type, 1 - rank(), tag, kWorld);
}
int receive(void* data, int count, MPI_Datatype type = MPI_BYTE, int tag = 0) {
  return MPI_Recv(data, count, type, 1 - rank(), tag, kWorld, MPI_STATUS_IGNORE);
}
void meet() {
  MPI_Sendrecv(nullptr, 0, MPI_BYTE, 1 - rank(), 99, nullptr, 0, MPI_BYTE, 1 - rank(), 99, kWorld, MPI_STATUS_IGNORE);
}

enum class Order : std::uint8_t { kBlocking, kReceiveFirst, kSendFirst, kTesting };

// Rank 0's data goes to rank 1.
void transfer(void* data, int count, MPI_Datatype type, Order order) {
  if (order == Order::kBlocking) return rank() == 0 ? send(data, count, type) : void(receive(data, count, type));
  const bool first = (order == Order::kSendFirst) == (rank() == 0);
  MPI_Request request = MPI_REQUEST_NULL;
  if (!first) meet();
  if (rank() == 0) MPI_Isend(data, count, type, 1, 0, kWorld, &request);
  if (rank() == 1) MPI_Irecv(data, count, type, 0, 0, kWorld, &request);
  if (first) meet();
  for (int done = 0; order == Order::kTesting && done == 0; std::this_thread::yield()) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

class Messages : public testing::Test {
  void SetUp() override {
    if (rank() > 1) GTEST_SKIP();
  }
};

// This comes first, while the process has no driver.
TEST_F(Messages, HostRankWithoutCudaTalksToDeviceRank) {
  const Bytes sent = pattern(2'500'001, 1);
  Bytes host(sent.size());
  meet();  // looks for the driver, and finds none
  if (rank() == 0) {
    const Array device(sent);
    send(device.data(), std::ssize(sent));
    device.write(host);
    receive(device.data(), std::ssize(sent));
    EXPECT_TRUE(same(device.read(), sent));
  } else {
    receive(host.data(), std::ssize(sent));
    send(host.data(), std::ssize(sent));
    EXPECT_TRUE(same(host, sent));
    EXPECT_EQ(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), nullptr);
  }
}

TEST_F(Messages, MissingDriverIsNamed) {
  if (rank() != 1 || dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr) GTEST_SKIP();
  return_errors();
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "type", "cudaStream_t");
  MPI_Info_set(info, "value", "0000000000000000");
  MPIX_Stream stream = MPIX_STREAM_NULL;
  EXPECT_TRUE(is_error(MPIX_Stream_create(info, &stream), MPI_ERR_OTHER, "libcuda.so.1"));
  MPI_Info_free(&info);
}

TEST_F(Messages, EveryPairOfPlacesAtEverySize) {
  constexpr int kMargin = 3;
  int round = 0;
  for (const int size : {1, 8, 4097, 65'536, 65'537, 2'200'001}) {
    const Bytes sent = pattern(size + 2 * kMargin, size);
    const Bytes before = pattern(sent.size(), 7);
    Bytes expected = before;
    std::copy_n(sent.begin() + kMargin, size, expected.begin() + kMargin);
    for (const Place from : kPlaces) {
      for (const Place to : kPlaces) {
        const Array array(rank() == 0 ? sent : before, rank() == 0 ? from : to);
        transfer(array.data() + kMargin, size, MPI_BYTE, static_cast<Order>(++round % 4));
        EXPECT_TRUE(same(array.read(), rank() == 0 ? sent : expected)) << int(from) << " to " << int(to);
      }
      ++round;
    }
  }
}

// `bytes` of data, scattered within 4 times as many.
MPI_Datatype scattered(std::mt19937& random, int bytes) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  const int run = 1 << random() % 7;
  switch (random() % 5) {
    case 0:
      MPI_Type_contiguous(bytes, MPI_BYTE, &type);
      break;
    case 1:
      MPI_Type_vector(bytes / run, run, run + static_cast<int>(random() % 3) * run + random() % 2, MPI_BYTE, &type);
      break;
    case 2: {
      const std::array sizes = {bytes / run / 4 + 1, 6, 2 * run};
      const std::array part = {bytes / run / 4, 4, run};
      const std::array starts = {1, 1, run};
      MPI_Type_create_subarray(3, sizes.data(), part.data(), starts.data(), MPI_ORDER_C, MPI_BYTE, &type);
      break;
    }
    default: {  // uneven blocks of a strided item or of bytes, from the end backwards
      MPI_Datatype item = MPI_DATATYPE_NULL;
      MPI_Type_vector(2, run, run * static_cast<int>(1 + random() % 2), MPI_BYTE, &item);
      std::vector<int> lengths;
      std::vector<int> places;
      for (int left = bytes / (2 * run), place = 2 * left; left > 0; left -= lengths.back()) {
        lengths.push_back(std::min(left, static_cast<int>(1 + random() % 20)));
        places.push_back(place -= lengths.back() + random() % 2);
      }
      MPI_Type_indexed(std::ssize(lengths), lengths.data(), places.data(), item, &type);
      MPI_Type_free(&item);
    }
  }
  MPI_Type_commit(&type);
  return type;
}

// The same exchange on host memory gives the expected bytes, gaps included.
TEST_F(Messages, DerivedTypesMatchTheHost) {
  std::mt19937 common(1);
  std::mt19937 own(rank());
  for (int round = 0; round < 40; ++round) {
    const int bytes = round == 0 ? 1200 << 10 : 256 * static_cast<int>(1 + common() % (round % 2 == 0 ? 8 : 500));
    const int count = 1 + static_cast<int>(common() % 2);
    MPI_Datatype type = scattered(own, bytes);
    Bytes host = pattern(5 * count * bytes + 2048, round + 100 * rank());
    const Array array(host, round == 0 || own() % 3 != 0 ? Place::kDevice : kPlaces.at(own() % kPlaces.size()));
    transfer(host.data(), count, type, Order::kBlocking);
    transfer(array.data(), count, type, static_cast<Order>(common() % 4));
    EXPECT_TRUE(same(array.read(), host)) << "round " << round;
    MPI_Type_free(&type);
  }
}

TEST_F(Messages, ManyInFlightInBothDirections) {
  constexpr int kCount = 12;
  for (const Place place : {Place::kDevice, Place::kPool}) {
    const Array out(pattern(kCount * kLarge, rank()), place);
    const Array in(Bytes(kCount * kLarge), place);
    std::array<MPI_Request, 2 * kCount> requests{};
    for (int index = 0; index < kCount; ++index) {
      const int last = kCount - 1 - index;
      MPI_Irecv(in.data() + last * kLarge, kLarge, MPI_BYTE, 1 - rank(), last, kWorld, &requests.at(index));
      MPI_Isend(out.data() + index * kLarge, kLarge, MPI_BYTE, 1 - rank(), index, kWorld, &requests.at(kCount + index));
    }
    MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_TRUE(same(in.read(), pattern(kCount * kLarge, 1 - rank())));
  }
}

// The sender makes no MPI call from its Isend until a file tells it that the receive has finished.
TEST_F(Messages, EarlyReceiveFinishesWhileTheSenderIsAway) {
  const Array array(pattern(kLarge, rank()));
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank() == 0) {
    const std::string path = testing::TempDir() + "baton-gpu-" + std::to_string(getpid());
    send(path.c_str(), std::ssize(path) + 1, MPI_CHAR);
    meet();
    MPI_Isend(array.data(), kLarge, MPI_BYTE, 1, 77, kWorld, &request);
    while (std::remove(path.c_str()) != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    std::array<char, 4096> path{};
    receive(path.data(), path.size(), MPI_CHAR);
    MPI_Irecv(array.data(), kLarge, MPI_BYTE, 0, 77, kWorld, &request);
    meet();
    while (array.read() != pattern(kLarge, 0)) std::this_thread::yield();  // fills with this rank outside MPI too
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    std::fclose(std::fopen(path.data(), "w"));
  }
  EXPECT_TRUE(same(array.read(), pattern(kLarge, 0)));
}

TEST_F(Messages, EveryKindOfSendAndReceive) {
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  const int other = 1 - rank();
  for (const int size : {100, kLarge}) {
    const Bytes theirs = pattern(size, other);
    const Array out(pattern(size, rank()));
    const Array in(Bytes(size, 0));
    const auto check = [&](const char* call) {
      EXPECT_TRUE(same(in.read(), theirs)) << call;
      in.write(Bytes(size, 0));
    };
    std::array<MPI_Request, 2> requests{};

    MPI_Issend(out.data(), size, MPI_BYTE, other, 0, kWorld, requests.data());
    MPI_Recv(in.data(), size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, kWorld, MPI_STATUS_IGNORE);
    MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
    check("Issend");

    MPI_Bsend(out.data(), size, MPI_BYTE, other, 0, kWorld);
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Mprobe(other, 0, kWorld, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in.data(), size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    check("Bsend and Mrecv");

    MPI_Recv_init(in.data(), size, MPI_BYTE, other, 0, kWorld, &requests[0]);
    MPI_Send_init(out.data(), size, MPI_BYTE, other, 0, kWorld, &requests[1]);
    for (int start = 0; start < 2; ++start) {
      MPI_Startall(2, requests.data());
      MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
      check("Startall");
    }
    for (MPI_Request& request : requests) MPI_Request_free(&request);

    MPI_Sendrecv(out.data(), size, MPI_BYTE, 0, 0, in.data(), size, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(in.data(), size, MPI_BYTE, other, 0, other, 0, kWorld, MPI_STATUS_IGNORE);
    check("Sendrecv to itself, then Sendrecv_replace");
  }
}

TEST_F(Messages, TruncationWritesNothingPastTheEnd) {
  return_errors();
  for (const Place place : {Place::kDevice, Place::kPool}) {
    const Array array(pattern(kLarge, rank()), place);
    if (rank() == 0) send(array.data(), kLarge);
    if (rank() == 0) continue;
    EXPECT_TRUE(is_error(receive(array.data(), kLarge / 2), MPI_ERR_TRUNCATE));
    Bytes expected = pattern(kLarge, 1);
    std::copy_n(pattern(kLarge, 0).begin(), kLarge / 2, expected.begin());
    EXPECT_TRUE(same(array.read(), expected));
  }
}

TEST_F(Messages, FreedAndReusedAddressGivesFreshDataAndReleasesTheOld) {
  constexpr std::size_t kSize = 64 << 20;
  const Array keeper(Bytes(kLarge, 0));
  const auto rounds = [&](int count) {
    for (int round = 0; round < count; ++round) {
      void* data = nullptr;
      cuda("cuMemAlloc_v2", &data, kSize);
      keeper.write(pattern(kLarge, round + 50 * rank()));
      cuda("cuMemcpyAsync", data, keeper.data(), std::size_t{kLarge}, nullptr);
      cuda("cuStreamSynchronize", nullptr);
      transfer(data, kLarge, MPI_BYTE, static_cast<Order>(round % 4));
      cuda("cuMemcpyAsync", keeper.data(), data, std::size_t{kLarge}, nullptr);
      EXPECT_TRUE(same(keeper.read(), pattern(kLarge, round)));
      cuda("cuMemFree_v2", data);
    }
  };
  meet();
  const std::size_t before = free_device_memory();
  meet();
  rounds(8);
  // The last allocation is let go of with no further transfer, while the ranks merely make progress.
  const double deadline = MPI_Wtime() + 20;
  for (std::array<int, 2> waiting = {1, 1}; waiting[0] + waiting[1] != 0;) {
    for (int poll = 0, flag = 0; poll < 2000; ++poll)
      MPI_Iprobe(MPI_ANY_SOURCE, 1234, kWorld, &flag, MPI_STATUS_IGNORE);
    waiting[0] = free_device_memory() + kSize / 2 < before && MPI_Wtime() < deadline ? 1 : 0;
    MPI_Sendrecv(waiting.data(), 1, MPI_INT, 1 - rank(), 0, &waiting[1], 1, MPI_INT, 1 - rank(), 0, kWorld,
                 MPI_STATUS_IGNORE);
  }
  EXPECT_LT(MPI_Wtime(), deadline) << "freed memory is still held";
}

TEST_F(Messages, FreedAndForeignPointersAreErrors) {
  return_errors();
  use_gpu();
  // Large, so that the driver gives the whole range back.
  constexpr std::size_t kSize = 32 << 20;
  const Array live(pattern(kLarge, 0));
  transfer(live.data(), kLarge, MPI_BYTE, Order::kBlocking);
  unsigned char* freed = nullptr;
  cuda("cuMemAlloc_v2", &freed, kSize);
  cuda("cuMemFree_v2", freed);
  freed += kSize / 2;

  for (const int size : {8, kLarge}) {
    EXPECT_TRUE(is_error(MPI_Send(freed, size, MPI_BYTE, 1 - rank(), 0, kWorld), MPI_ERR_BUFFER, "freed"));
    if (rank() == 0) EXPECT_EQ(MPI_Send(live.data(), size, MPI_BYTE, 1, 0, kWorld), MPI_SUCCESS);
    if (rank() == 0) continue;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // so that the message is there first
    EXPECT_TRUE(is_error(receive(freed, size), MPI_ERR_BUFFER, "freed"));
  }
  EXPECT_TRUE(
      is_error(MPI_Send(live.data() + 1, kLarge, MPI_BYTE, 1 - rank(), 0, kWorld), MPI_ERR_BUFFER, "does not fit"));

  meet();
  int left_over = 0;
  MPI_Iprobe(1 - rank(), 0, kWorld, &left_over, MPI_STATUS_IGNORE);
  EXPECT_EQ(left_over, 0) << "a receive that fails still takes its message";
  meet();

  unsigned char* mine = live.data();
  unsigned char* foreign = nullptr;
  MPI_Sendrecv(&mine, sizeof mine, MPI_BYTE, 1 - rank(), 0, &foreign, sizeof foreign, MPI_BYTE, 1 - rank(), 0, kWorld,
               MPI_STATUS_IGNORE);
  // Where addresses are not randomised, the same number may well be valid here too.
  if (std::abs(foreign - mine) > std::ptrdiff_t{1} << 38) {
    EXPECT_TRUE(is_error(MPI_Send(foreign, 8, MPI_BYTE, 1 - rank(), 0, kWorld), MPI_ERR_BUFFER, "another process"));
  }
}

TEST_F(Messages, ThreadsWithoutAContextExchangeAtOnce) {
  constexpr int kThreads = 3;
  const Array out(pattern(kThreads * kLarge, rank()));
  const Array in(Bytes(kThreads * kLarge));
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int tag = 0; tag < kThreads; ++tag) {
    threads.emplace_back([&, tag, other = 1 - rank()] {
      for (const int size : {10, 5000, kLarge, kLarge}) {
        MPI_Sendrecv(out.data() + tag * kLarge, size, MPI_BYTE, other, tag, in.data() + tag * kLarge, size, MPI_BYTE,
                     other, tag, kWorld, MPI_STATUS_IGNORE);
      }
    });
  }
  threads.clear();
  EXPECT_TRUE(same(in.read(), pattern(kThreads * kLarge, 1 - rank())));
}

TEST_F(Messages, MemsetThatHasReturnedIsSeen) {
  use_gpu();
  for (int allocation = 0; allocation < 3; ++allocation) {
    const Array array(Bytes(4 << 20, 0));
    for (unsigned char value = 1; value < 4; ++value) {
      unsigned char received = 0;
      cuda("cuMemsetD8_v2", array.data(), value, std::size_t{4 << 20});
      MPI_Sendrecv(array.data() + (4 << 20) - 1, 1, MPI_BYTE, 1 - rank(), 0, &received, 1, MPI_BYTE, 1 - rank(), 0,
                   kWorld, MPI_STATUS_IGNORE);
      EXPECT_EQ(received, value);
    }
  }
}

// From here on the kernel refuses the calling thread, as it does everybody for some kinds of memory.
void deny_cross_memory_attach() {
  std::array<sock_filter, 5> code = {{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                      {BPF_JMP | BPF_JEQ, 2, 0, SYS_process_vm_readv},
                                      {BPF_JMP | BPF_JEQ, 1, 0, SYS_process_vm_writev},
                                      {BPF_RET, 0, 0, SECCOMP_RET_ALLOW},
                                      {BPF_RET, 0, 0, SECCOMP_RET_ERRNO | EFAULT}}};
  const sock_fprog program{code.size(), code.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

// The host rank is away at first, so that the device rank tries to reach its buffer.
TEST_F(Messages, HostBufferThatTheKernelRefusesStillArrives) {
  for (const int device_rank : {0, 1}) {
    const Array array(pattern(3 * kLarge, rank()), rank() == device_rank ? Place::kDevice : Place::kPageable);
    std::jthread([&] {
      if (rank() == device_rank) deny_cross_memory_attach();
      MPI_Request request = MPI_REQUEST_NULL;
      if (rank() == 0) MPI_Isend(array.data(), 3 * kLarge, MPI_BYTE, 1, 78, kWorld, &request);
      if (rank() == 1) MPI_Irecv(array.data(), 3 * kLarge, MPI_BYTE, 0, 78, kWorld, &request);
      if (rank() != device_rank) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }).join();
    EXPECT_TRUE(same(array.read(), pattern(3 * kLarge, 0)));
  }
}

TEST_F(Messages, FailedGpuFailsBothRanksAndHangsNeither) {
  const int gpu = use_gpu();
  if (dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDoubleStray") == nullptr) GTEST_SKIP();
  return_errors();
  {
    const Array array(pattern(5 * kLarge, rank()), Place::kManaged);
    if (rank() == 0) {
      cuda("cuDoubleStray");
      EXPECT_NE(try_cuda("cuCtxSynchronize"), 0);
      EXPECT_TRUE(
          is_error(MPI_Send(array.data(), 5 * kLarge, MPI_BYTE, 1, 0, kWorld), MPI_ERR_OTHER, "illegal memory access"));
    } else {
      EXPECT_TRUE(is_error(receive(array.data(), 5 * kLarge), MPI_ERR_OTHER, "GPU"));
    }
  }
  cuda("cuDevicePrimaryCtxReset_v2", gpu);
}

TEST_F(Messages, WorkAfterTheGpuIsReset) {
  for (int life = 0; life < 2; ++life) {
    for (const Place place : {Place::kDevice, Place::kManaged}) {
      const Array array(pattern(kLarge, life + 10 * rank()), place);
      transfer(array.data(), 8, MPI_BYTE, Order::kBlocking);
      transfer(array.data(), kLarge, MPI_BYTE, Order::kReceiveFirst);
      EXPECT_TRUE(same(array.read(), pattern(kLarge, life)));
    }
    meet();
    cuda("cuDevicePrimaryCtxReset_v2", use_gpu());
  }
}

}  // namespace
}  // namespace baton::test
