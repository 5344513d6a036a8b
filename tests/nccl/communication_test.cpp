// Results of collectives and messages, and their order on streams and in graphs.

#include <bit>
#include <cmath>
#include <cstring>
#include <deque>

#include "nccl/nccl.hpp"

namespace baton::test {
namespace {

using Words = std::vector<std::uint32_t>;

// Blocks `first` to `first + blocks` of a rank's input.
Words input(int of, std::size_t count, int first = 0, int blocks = 1) {
  Words words(count * blocks);
  std::uint32_t* word = words.data();
  for (std::size_t at = first * count, end = at + words.size(); at < end; ++at) *word++ = (at + 1) * (2 * of + 7919);
  return words;
}

Words sum_of_inputs(std::size_t count, int block = 0) {
  const int mean_times_two = size() - 1;  // of the ranks
  Words sum(count);
  std::uint32_t* word = sum.data();
  for (std::size_t at = block * count; at < (block + 1) * count; ++at)
    *word++ = (at + 1) * size() * (mean_times_two + 7919);
  return sum;
}

Words gathered(std::size_t count, int block = 0) {
  Words all;
  for (int from = 0; from < size(); ++from) {
    const Words part = input(from, count, block);
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

class Communication : public Nccl {
 protected:
  // In place, the shorter buffer is the rank's block of the longer. Nothing is expected where the output is not used.
  template <class Call>
  void expect(const char* what, bool in_place, const Words& in, std::size_t out_count, const Words& expected,
              Call call) {
    constexpr std::uint32_t kUntouched = 0xdeadbeef;
    const std::size_t own_block = in.size() == out_count ? 0 : rank() * std::min(in.size(), out_count);
    const std::size_t in_at = in_place && in.size() < out_count ? own_block : 0;
    const std::size_t out_at = !in_place ? in.size() + 1 : in.size() > out_count ? own_block : 0;
    Words memory(in.size() + out_count + 2, kUntouched);
    std::ranges::copy(in, memory.data() + in_at);
    const Array array(bytes_of(memory));
    ok(call(array.data() + 4 * in_at, array.data() + 4 * out_at));
    synchronize();
    std::ranges::copy(expected, memory.data() + out_at);
    EXPECT_TRUE(same(array.read(), bytes_of(memory))) << what << " of " << in.size() << (in_place ? " in place" : "");
  }

  void expect_every_collective(std::size_t count, bool in_place) {
    constexpr ncclDataType_t kType = ncclUint32;
    const int root = in_place ? size() - 1 : size() / 2;
    const std::size_t all = count * size();
    const Words one = input(rank(), count);
    const Words each = input(rank(), count, 0, size());
    const auto at_root = [&](const Words& words) { return rank() == root ? words : Words(); };
    expect("allreduce", in_place, one, count, sum_of_inputs(count),
           [&](void* in, void* out) { return ncclAllReduce(in, out, count, kType, ncclSum, comm, stream); });
    expect("reduce", in_place, one, count, at_root(sum_of_inputs(count)), [&](void* in, void* out) {
      return ncclReduce(in, rank() == root ? out : nullptr, count, kType, ncclSum, root, comm, stream);
    });
    expect("reduce-scatter", in_place, each, count, sum_of_inputs(count, rank()),
           [&](void* in, void* out) { return ncclReduceScatter(in, out, count, kType, ncclSum, comm, stream); });
    expect("broadcast", in_place, one, count, input(root, count), [&](void* in, void* out) {
      return in_place ? ncclBcast(out, count, kType, root, comm, stream)
                      : ncclBroadcast(rank() == root ? in : nullptr, out, count, kType, root, comm, stream);
    });
    expect("allgather", in_place, one, all, gathered(count),
           [&](void* in, void* out) { return ncclAllGather(in, out, count, kType, comm, stream); });
    expect("gather", in_place, one, all, at_root(gathered(count)),
           [&](void* in, void* out) { return ncclGather(in, out, count, kType, root, comm, stream); });
    expect("scatter", in_place, each, count, input(root, count, rank()),
           [&](void* in, void* out) { return ncclScatter(in, out, count, kType, root, comm, stream); });
    expect("all-to-all", in_place, each, all, gathered(count, rank()),
           [&](void* in, void* out) { return ncclAlltoAll(in, out, count, kType, comm, stream); });
  }
};

// At 513 elements and 4 ranks, the last rank's part of an allreduce is empty.
TEST_F(Communication, EveryCollective) {
  for (const std::size_t count : {std::size_t{1}, kFew, std::size_t{513}, kMany}) {
    for (const bool in_place : {false, true}) expect_every_collective(count, in_place);
  }
}

TEST_F(Communication, Megabytes) { expect_every_collective((2 << 20) / 4 + 3, true); }

// ---- Datatypes and operations

struct Type {
  ncclDataType_t type;
  std::size_t size;
  int exponent_bits = 0;  // 0 for integers
  bool is_signed = true;

  // `value` is exact in the type, and neither 0 nor subnormal if that is real.
  [[nodiscard]] Bytes filled(std::size_t bytes, double value) const {
    auto bits = static_cast<std::uint64_t>(static_cast<std::int64_t>(value));
    if (exponent_bits != 0) {
      const int fraction_bits = static_cast<int>(8 * size) - 1 - exponent_bits;
      const std::uint64_t exponent = std::ilogb(value) + (1 << (exponent_bits - 1)) - 1;
      const std::uint64_t fraction = std::bit_cast<std::uint64_t>(value) << 12 >> (64 - fraction_bits);
      bits = std::uint64_t{value < 0} << (8 * size - 1) | exponent << fraction_bits | fraction;
    }
    Bytes result(bytes);
    for (unsigned char* at = result.data(); at != result.data() + bytes; at += size) std::memcpy(at, &bits, size);
    return result;
  }
};

constexpr std::array<Type, ncclNumTypes> kTypes = {{{ncclInt8, 1},
                                                    {ncclUint8, 1, 0, false},
                                                    {ncclInt32, 4},
                                                    {ncclUint32, 4, 0, false},
                                                    {ncclInt64, 8},
                                                    {ncclUint64, 8, 0, false},
                                                    {ncclFloat16, 2, 5},
                                                    {ncclFloat32, 4, 8},
                                                    {ncclFloat64, 8, 11},
                                                    {ncclBfloat16, 2, 8},
                                                    {ncclFloat8e4m3, 1, 4},
                                                    {ncclFloat8e5m2, 1, 5}}};

// Rank 0 has -6, or 6 if there is no sign, and the others have 1. Every partial result is exact in every type.
TEST_F(Communication, EveryDatatypeAndOperation) {
  if (size() != 2 && size() != 4) GTEST_SKIP() << "averages would not be exact";
  for (const std::size_t bytes : {40, 2600}) {
    std::deque<Array> arrays;
    std::vector<Bytes> expected;
    for (const Type& type : kTypes) {
      const double first = type.is_signed ? -6 : 6;
      const double sum = first + size() - 1;
      const std::array results = {sum, first, std::max(first, 1.0), std::min(first, 1.0), sum / size()};
      for (int op = 0; op < ncclNumOps; ++op) {
        const Array& array = arrays.emplace_back(type.filled(bytes, rank() == 0 ? first : 1));
        expected.push_back(type.filled(bytes, results[op]));
        ok(ncclAllReduce(array.data(), array.data(), bytes / type.size, type.type, ncclRedOp_t(op), comm, stream));
      }
    }
    synchronize();
    for (std::size_t index = 0; index < arrays.size(); ++index) {
      EXPECT_TRUE(same(arrays[index].read(), expected[index]))
          << "type " << index / ncclNumOps << ", op " << index % ncclNumOps << ", " << bytes << " bytes";
    }
  }
}

TEST_F(Communication, RealsOfOneByteRoundToEvenAndSaturate) {
  // In E4M3: 16 + 1 and 18 + 1 are ties; 448 + 448; two subnormals; NaN + 1. In E5M2: 57344 + 57344; 8 + 1.
  const std::array<Bytes, 2> terms = {Bytes{0x58, 0x59, 0x7e, 0x03, 0x7f, 0x7b, 0x48},
                                      Bytes{0x38, 0x38, 0x7e, 0x06, 0x38, 0x7b, 0x3c}};
  const Array array(rank() < 2 ? terms[rank()] : Bytes(7, 0));
  ok(ncclAllReduce(array.data(), array.data(), 5, ncclFloat8e4m3, ncclSum, comm, stream));
  ok(ncclAllReduce(array.data() + 5, array.data() + 5, 2, ncclFloat8e5m2, ncclSum, comm, stream));
  synchronize();
  EXPECT_EQ(array.read(), (Bytes{0x58, 0x5a, 0x7e, 0x09, 0x7f, 0x7b, 0x48}));
}

TEST_F(Communication, AverageOfLargeHalvesDoesNotOverflow) {
  const Bytes large = kTypes[ncclHalf].filled(2 * kMany, 49152);
  const Array array(large);
  ok(ncclAllReduce(array.data(), array.data(), kMany, ncclHalf, ncclAvg, comm, stream));
  synchronize();
  EXPECT_TRUE(same(array.read(), large));
}

// The scalar on the device is written by the stream, after the operation has been created.
TEST_F(Communication, WeightedSums) {
  for (const Type& type : {kTypes[ncclInt8], kTypes[ncclUint64], kTypes[ncclBfloat16], kTypes[ncclDouble]}) {
    for (const std::size_t bytes : {40, 2600}) {
      for (const ncclScalarResidence_t residence : {ncclScalarHostImmediate, ncclScalarDevice}) {
        Bytes weight = type.filled(8, rank() + 1);
        const Array source(weight);
        const Array scalar(Bytes(8, 0));
        const Array in(type.filled(bytes * size(), 3));
        const Array out(Bytes(bytes, 0));
        ncclRedOp_t op{};
        ok(ncclRedOpCreatePreMulSum(&op, residence == ncclScalarDevice ? scalar.data() : weight.data(), type.type,
                                    residence, comm));
        weight.assign(8, 0);
        cuda("cuMemcpyAsync", scalar.data(), source.data(), weight.size(), stream);
        ok(ncclReduceScatter(in.data(), out.data(), bytes / type.size, type.type, op, comm, stream));
        ok(ncclRedOpDestroy(op, comm));
        synchronize();
        EXPECT_TRUE(same(out.read(), type.filled(bytes, 3 * triangle))) << type.type << ", " << bytes;
        EXPECT_TRUE(same(in.read(), type.filled(bytes * size(), 3)));
      }
    }
  }
}

// Rank 0's calls return although no other rank has begun.
TEST_F(Communication, EveryKindOfMemoryThatTheGpuReaches) {
  for (const Place place : {Place::kPinned, Place::kManaged, Place::kPool, Place::kVirtual}) {
    if (place == Place::kPinned && !kHasKernels) continue;
    for (const std::size_t count : {kFew, kMany}) {
      const Array in(filled(count, rank() + 1), rank() == 0 ? place : Place::kDevice);
      const Array out(filled(count, 0), rank() == 0 ? place : Place::kDevice);
      if (rank() != 0) MPI_Barrier(MPI_COMM_WORLD);
      ok(ncclAllReduce(in.data(), out.data(), count, ncclInt32, ncclSum, comm, stream));
      if (rank() == 0) MPI_Barrier(MPI_COMM_WORLD);
      synchronize();
      EXPECT_TRUE(same(out.read(), filled(count, triangle)));
    }
  }
}

// Registering the halves of one range is the only sure way to get two allocations that adjoin.
TEST_F(Communication, BuffersInAdjoiningAllocations) {
  if (!kHasKernels) GTEST_SKIP() << "pinned buffers need them";
  constexpr std::size_t kHalf = 64 << 10;
  const std::unique_ptr<unsigned char, decltype(&free)> range(
      static_cast<unsigned char*>(aligned_alloc(kHalf, 2 * kHalf)), free);
  const Array out(pattern(2 * kHalf, rank()));
  ok(ncclGroupStart());
  for (const std::size_t at : {std::size_t{0}, kHalf}) {
    cuda("cuMemHostRegister_v2", range.get() + at, kHalf, 3U);
    ok(ncclSend(out.data() + at, kHalf, ncclUint8, next, comm, stream));
    ok(ncclRecv(range.get() + at, kHalf, ncclUint8, previous, comm, stream));
  }
  ok(ncclGroupEnd());
  synchronize();
  for (const std::size_t at : {std::size_t{0}, kHalf}) cuda("cuMemHostUnregister", range.get() + at);
  EXPECT_TRUE(same({range.get(), range.get() + 2 * kHalf}, pattern(2 * kHalf, previous)));
}

// ---- Messages and groups

TEST_F(Communication, GroupExchangesUnevenBlocksWithEveryRank) {
  const auto count = [](int from, int to) { return std::size_t{30'000} * ((from + 2 * to) % 4); };
  std::deque<Array> sent;
  std::deque<Array> received;
  ok(ncclGroupStart());
  for (int peer = 0; peer < size(); ++peer) {
    sent.emplace_back(pattern(count(rank(), peer) + 1, rank() * size() + peer));
    received.emplace_back(Bytes(count(peer, rank()) + 1, 0));
    ok(ncclGroupStart());
    ok(ncclRecv(received.back().data(), count(peer, rank()), ncclUint8, peer, comm, stream));
    ok(ncclSend(sent.back().data(), count(rank(), peer), ncclUint8, peer, comm, stream));
    ok(ncclGroupEnd());
  }
  const Array array(filled(kMany, rank() + 1));
  sum_in_place(array, kMany, comm, stream);
  ok(ncclGroupEnd());
  synchronize();
  EXPECT_TRUE(same(array.read(), filled(kMany, triangle)));
  for (int peer = 0; peer < size(); ++peer) {
    Bytes expected = pattern(count(peer, rank()) + 1, peer * size() + rank());
    expected.back() = 0;
    EXPECT_TRUE(same(received[peer].read(), expected)) << "from " << peer;
  }
}

// Rank 0's receive can finish only after its send has.
TEST_F(Communication, CallsOfAGroupProgressIndependently) {
  const Array out(filled(4 * kMany, 5));
  const Array in(filled(4 * kMany, 0));
  if (rank() == 0) ok(ncclGroupStart());
  ok(ncclRecv(in.data(), 4 * kMany, ncclInt32, previous, comm, stream));
  ok(ncclSend((rank() == 0 ? out : in).data(), 4 * kMany, ncclInt32, next, comm, stream));
  if (rank() == 0) ok(ncclGroupEnd());
  synchronize();
  EXPECT_TRUE(same(in.read(), out.read()));
}

// ---- Order

// Rank 0 queues its calls before any other rank has, and then loads a kernel, which holds the driver's lock until they
// have finished.
TEST_F(Communication, CallsKeepTheStreamsOrderAndNeedNeitherTheHostNorTheDriver) {
  const Array source(filled(kMany, rank() + 1));
  const Array array(filled(kMany, 0));
  const Array result(filled(kMany, 0));
  if (rank() != 0) MPI_Barrier(MPI_COMM_WORLD);
  cuda("cuMemcpyAsync", array.data(), source.data(), 4 * kMany, stream);
  sum_in_place(array, kMany, comm, stream);
  ok(ncclAllReduce(array.data(), array.data(), kFew, ncclInt32, ncclMax, comm, stream));
  cuda("cuMemcpyAsync", result.data(), array.data(), 4 * kMany, stream);
  if (rank() == 0) {
    EXPECT_TRUE(stream_is_busy());
    MPI_Barrier(MPI_COMM_WORLD);
    void* module = nullptr;
    cuda("cuModuleLoadData", &module, ".version 7.0\n.target sm_75\n.address_size 64\n.entry nothing() { ret; }");
  }
  synchronize();
  EXPECT_TRUE(same(result.read(), filled(kMany, triangle)));
}

TEST_F(Communication, CallsOnDifferentStreamsKeepTheirOrder) {
  const std::array<void*, 3> streams = {new_stream(), nullptr, new_stream(true)};
  for (const std::size_t count : {kFew, kMany}) {
    const Array array(filled(count, 1));
    for (int call = 0; call < 6; ++call) sum_in_place(array, count, comm, streams[(call + rank()) % 3]);
    cuda("cuStreamSynchronize", streams[(5 + rank()) % 3]);
    EXPECT_TRUE(same(array.read(), filled(count, static_cast<int>(std::pow(size(), 6)))));
  }
}

TEST_F(Communication, GroupFollowsAndHoldsAllItsStreams) {
  void* const other = new_stream();
  const Array source(filled(kMany, 1));
  const Array first(filled(kMany, 1));
  const Array second(filled(kMany, 0));
  cuda("cuMemcpyAsync", second.data(), source.data(), 4 * kMany, other);
  ok(ncclGroupStart());
  sum_in_place(first, kMany, comm, stream);
  sum_in_place(second, kMany, comm, other);
  ok(ncclGroupEnd());
  cuda("cuStreamSynchronize", other);
  EXPECT_TRUE(same(first.read(), filled(kMany, size())));
  EXPECT_TRUE(same(second.read(), filled(kMany, size())));
}

// The message outgrows the pinned memory that the communicator began with, so the capture has to allocate.
TEST_F(Communication, GraphRepeatsItsCallsWithNewData) {
  constexpr std::size_t kLong = 1'200'000;
  const Array few(filled(kFew, 0));
  const Array many(filled(kMany, 0));
  const Array out(Bytes(kLong, 0));
  const Array in(Bytes(kLong, 0));
  const Graph graph(stream, [&] {
    sum_in_place(few, kFew, comm, stream);
    ok(ncclGroupStart());
    ok(ncclSend(out.data(), kLong, ncclUint8, next, comm, stream));
    ok(ncclRecv(in.data(), kLong, ncclUint8, previous, comm, stream));
    ok(ncclGroupEnd());
    sum_in_place(many, kMany, comm, stream);
  });
  for (int launch = 1; launch <= 5; ++launch) {
    few.write(filled(kFew, launch * (rank() + 1)));
    many.write(filled(kMany, -launch * (rank() + 1)));
    out.write(Bytes(kLong, 10 * launch + rank()));
    graph.launch(stream);
    synchronize();
    EXPECT_TRUE(same(few.read(), filled(kFew, launch * triangle)));
    EXPECT_TRUE(same(many.read(), filled(kMany, -launch * triangle)));
    EXPECT_TRUE(same(in.read(), Bytes(kLong, 10 * launch + previous)));
  }
}

// Rank 0 uses a graph where the others make plain calls. Its two calls are on branches that the program leaves
// unordered.
TEST_F(Communication, GraphsAndPlainCallsKeepTheirOrder) {
  const Array array(filled(kMany, 1));
  void* const branch = new_stream();
  const auto calls = [&] {
    order(stream, branch);
    sum_in_place(array, kMany, comm, stream);
    ok(ncclAllReduce(array.data(), array.data(), kFew, ncclInt32, ncclMin, comm, static_cast<cudaStream_t>(branch)));
    order(branch, stream);
  };
  void* const other = new_stream();
  {
    const Graph graph(stream, calls);
    for (int round = 0; round < 3; ++round) {
      rank() == 0 ? graph.launch(stream) : calls();
      sum_in_place(array, kMany, comm, other);
    }
  }
  cuda("cuStreamSynchronize", other);
  EXPECT_TRUE(same(array.read(), filled(kMany, static_cast<int>(std::pow(size(), 6)))));
}

}  // namespace
}  // namespace baton::test
