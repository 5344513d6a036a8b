// Every other call that takes a buffer. Each runs on host memory too, which gives the expected bytes.
#include <functional>

#include "gpu/device.hpp"

namespace baton::test {
namespace {

const MPI_Comm kWorld = MPI_COMM_WORLD;
using Call = std::function<void(const void* in, void* out)>;

// Floats that are small whole numbers, so that the order of additions does not matter.
Bytes numbers(std::size_t count, std::uint32_t seed) {
  const Bytes random = pattern(count, seed);
  return bytes_of(std::vector<float>(random.begin(), random.end()));
}

testing::AssertionResult matches_host(const Call& call, const Bytes& in, Bytes out, Place in_place = Place::kDevice,
                                      Place out_place = Place::kDevice) {
  const Array device_in(in, in_place);
  const Array device_out(out, out_place);
  call(in.data(), out.data());
  call(device_in.data(), device_out.data());
  return device_in.read() == in ? same(device_out.read(), out) : testing::AssertionFailure() << "the input changed";
}

void add_floats(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
  for (int index = 0; index < *count; ++index) static_cast<float*>(inout)[index] += static_cast<float*>(in)[index];
}

TEST(Collectives, MatchTheHost) {
  MPI_Op user = MPI_OP_NULL;
  MPI_Op_create(add_floats, 0, &user);
  MPI_Comm ring = MPI_COMM_NULL;
  const int ranks = size();
  const int periodic = 1;
  MPI_Cart_create(kWorld, 1, &ranks, &periodic, 0, &ring);
  for (const int count : {3, 40'001}) {
    MPI_Datatype strided = MPI_DATATYPE_NULL;
    MPI_Type_vector(count / 3, 2, 3, MPI_FLOAT, &strided);
    MPI_Type_commit(&strided);
    const std::vector<int> counts(size(), count - 1);
    std::vector<int> places(size());
    for (int index = 0; index < size(); ++index) places[index] = (size() - 1 - index) * count;
    const int root = size() - 1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype real = MPI_FLOAT;
    using In = const void*;
    const std::vector<MPI_Datatype> reals(size(), real);
    std::vector<int> byte_places = places;
    for (int& place : byte_places) place *= sizeof(float);
    const int next = (rank() + 1) % size();
    const int previous = (rank() + size() - 1) % size();

    // clang-format off
    const std::vector<Call> calls = {
        [&](In, void* out) { MPI_Bcast(out, count, real, root, kWorld); },
        [&](In, void* out) { MPI_Bcast(out, 1, strided, 0, kWorld); },
        [&](In in, void* out) { MPI_Gather(in, count, real, out, count, real, root, kWorld); },
        [&](In in, void* out) { MPI_Scatterv(in, counts.data(), places.data(), real, out, count - 1, real, root, kWorld); },
        [&](In in, void* out) { MPI_Allgather(in, count, real, out, count, real, kWorld); },
        [&](In, void* out) { MPI_Allgatherv(MPI_IN_PLACE, 0, real, out, counts.data(), places.data(), real, kWorld); },
        [&](In in, void* out) { MPI_Alltoall(in, 1, strided, out, count / 3 * 2, real, kWorld); },
        [&](In, void* out) { MPI_Alltoall(MPI_IN_PLACE, 0, real, out, count, real, kWorld); },
        [&](In in, void* out) { MPI_Reduce(in, out, count, real, MPI_MAX, root, kWorld); },
        [&](In in, void* out) { MPI_Allreduce(in, out, count, real, MPI_SUM, kWorld); },
        [&](In, void* out) { MPI_Allreduce(MPI_IN_PLACE, out, count * size(), real, MPI_SUM, kWorld); },
        [&](In in, void* out) { MPI_Allreduce(in, out, count, real, user, kWorld); },
        [&](In in, void* out) { MPI_Allreduce(in, out, count / 4, MPI_DOUBLE_INT, MPI_MAXLOC, kWorld); },
        [&](In in, void* out) { MPI_Reduce_scatter_block(in, out, count, real, MPI_SUM, kWorld); },
        [&](In in, void* out) { MPI_Scan(in, out, count, real, MPI_SUM, kWorld); },
        [&](In in, void* out) { MPI_Exscan(in, out, count, real, MPI_SUM, kWorld); },
        [&](In in, void* out) { MPI_Alltoallv(in, counts.data(), places.data(), real, out, counts.data(), places.data(), real, kWorld); },
        [&](In in, void* out) {
          MPI_Alltoallw(in, counts.data(), byte_places.data(), reals.data(), out, counts.data(), byte_places.data(), reals.data(), kWorld);
        },
        [&](In in, void* out) { MPI_Neighbor_allgather(in, count, real, out, count, real, ring); },
        [&](In in, void* out) { MPI_Neighbor_alltoall(in, 1, strided, out, count / 3 * 2, real, ring); },
        [&](In in, void* out) {
          MPI_Isendrecv(in, count, real, next, 0, out, count, real, previous, 0, kWorld, &request);
          MPI_Wait(&request, MPI_STATUS_IGNORE);
        },
        [&](In in, void* out) {
          std::array<MPI_Request, 2> both{};
          MPI_Psend_init(in, 2, count, real, next, 0, kWorld, MPI_INFO_NULL, &both[0]);
          MPI_Precv_init(out, 2, count, real, previous, 0, kWorld, MPI_INFO_NULL, &both[1]);
          MPI_Startall(2, both.data());
          for (const int partition : {1, 0}) MPI_Pready(partition, both[0]);
          MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE);
          for (MPI_Request& one : both) MPI_Request_free(&one);
        },
        [&](In in, void* out) { MPI_Reduce_local(in, out, count, real, user); },
        [&](In in, void* out) {
          MPI_Iallreduce(in, out, count, real, MPI_SUM, kWorld, &request);
          MPI_Wait(&request, MPI_STATUS_IGNORE);
        },
        [&](In in, void* out) {
          MPI_Allgather_init(in, count, real, out, count, real, kWorld, MPI_INFO_NULL, &request);
          MPI_Start(&request);
          MPI_Wait(&request, MPI_STATUS_IGNORE);
          MPI_Request_free(&request);
        },
        [&](In in, void* out) { int at = 1; MPI_Pack(in, 1, strided, out, 4 * count, &at, kWorld); },
        [&](In in, void* out) { int at = 1; MPI_Unpack(in, 4 * count, &at, out, 1, strided, kWorld); },
        [&](In in, void* out) { MPI_Aint at = 1; MPI_Pack_external("external32", in, 1, strided, out, 4L * count, &at); },
        [&](In in, void* out) { MPI_Aint at = 1; MPI_Unpack_external("external32", in, 4L * count, &at, out, 1, strided); },
    };
    // clang-format on
    const Bytes in = numbers(std::size_t(count) * size(), rank());
    const Bytes out = numbers(std::size_t(count) * size(), rank() + 100);
    for (std::size_t index = 0; index < calls.size(); ++index) {
      EXPECT_TRUE(matches_host(calls[index], in, out)) << "call " << index;
      const auto mixed = [&](int shift) { return kPlaces.at((index + rank() + shift) % kPlaces.size()); };
      EXPECT_TRUE(matches_host(calls[index], in, out, mixed(0), mixed(rank() + 1))) << "call " << index << ", mixed";
    }
    MPI_Type_free(&strided);
  }
  MPI_Comm_free(&ring);
  MPI_Op_free(&user);
}

// Floats of any width made of these bytes are finite, and so are their products.
Bytes finite(std::size_t size, std::uint32_t seed, unsigned char limit) {
  Bytes bytes = pattern(size, seed);
  for (unsigned char& byte : bytes) byte = (byte & 0x80) | (byte & 0x7f) % limit;
  return bytes;
}

TEST(Reductions, KernelsGiveTheHostsBits) {
  if (rank() != 0) GTEST_SKIP();
  return_errors();
  // clang-format off
  const std::vector<MPI_Datatype> types = {
      MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
      MPI_C_BOOL, MPI_REAL2, MPIX_BFLOAT16, MPI_FLOAT, MPI_DOUBLE, MPI_REAL16, MPI_COMPLEX4, MPI_C_FLOAT_COMPLEX,
      MPI_C_DOUBLE_COMPLEX, MPI_2INT, MPI_FLOAT_INT, MPI_SHORT_INT, MPI_DOUBLE_INT, MPI_2REAL, MPI_2DOUBLE_PRECISION};
  const std::vector<MPI_Op> ops = {
      MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC, MPI_MAXLOC};
  // clang-format on
  constexpr int kCount = 1003;
  const Bytes in = finite(32 * kCount, 1, 0x58);
  const Bytes before = finite(in.size(), 2, 0x58);
  const Array device_in(in);
  const Array device_out(before);
  int defined = 0;
  for (std::size_t type = 0; type < types.size(); ++type) {
    for (std::size_t op = 0; op < ops.size(); ++op) {
      // Aligned for vectors, aligned for elements, and not aligned.
      for (const int offset : {0, 8, op == 0 ? 1 : 16}) {
        Bytes expected = before;
        if (MPI_Reduce_local(&in[offset], &expected[offset], kCount, types[type], ops[op]) != MPI_SUCCESS) continue;
        ++defined;
        device_out.write(before);
        EXPECT_EQ(MPI_Reduce_local(device_in.data() + offset, device_out.data() + offset, kCount, types[type], ops[op]),
                  MPI_SUCCESS);
        EXPECT_TRUE(same(device_out.read(), expected)) << "type " << type << ", op " << op << ", offset " << offset;
      }
    }
  }
  EXPECT_GT(defined, 330);
}

// An irregular type needs device memory for its description, here megabytes of it.
TEST(Scratch, FullGpuIsAnError) {
  if (rank() != 0) GTEST_SKIP();
  return_errors();
  constexpr int kCount = 400'000;
  std::vector<int> places(kCount);
  for (int index = 0; index < kCount; ++index) places[index] = 3 * index + index % 3 / 2;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(kCount, 1, places.data(), MPI_BYTE, &type);
  MPI_Type_commit(&type);
  const Bytes contents = pattern(3 * kCount, 1);
  const Array array(contents);
  Bytes packed(kCount);
  const auto pack = [&](const void* data) {
    int position = 0;
    return MPI_Pack(data, 1, type, packed.data(), kCount, &position, MPI_COMM_SELF);
  };

  std::vector<void*> hoard;
  for (std::size_t size = std::size_t{1} << 36; size >= 1 << 20; size /= 2) {
    for (void* data = nullptr; try_cuda("cuMemAlloc_v2", &data, size) == 0;) hoard.push_back(data);
  }
  const int result = pack(array.data());
  for (void* data : hoard) cuda("cuMemFree_v2", data);
  EXPECT_TRUE(is_error(result, MPI_ERR_NO_MEM, "the GPU is full"));

  EXPECT_EQ(pack(array.data()), MPI_SUCCESS);
  const Bytes from_device = packed;
  pack(contents.data());
  EXPECT_TRUE(same(from_device, packed));
  MPI_Type_free(&type);
}

}  // namespace
}  // namespace baton::test
