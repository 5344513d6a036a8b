// Calls that are ordered on a CUDA stream.

#include "gpu/device.hpp"

namespace baton::test {
namespace {

constexpr int kSize = 200'000;

class Streams : public testing::Test {
 protected:
  void SetUp() override {
    use_gpu();
    cuda_stream = new_stream();
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &cuda_stream, sizeof cuda_stream);
    MPIX_Stream_create(info, &stream);
    MPI_Info_free(&info);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm);
  }
  void TearDown() override {
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&stream);
    EXPECT_EQ(stream, MPIX_STREAM_NULL);
  }

  void copy_on_stream(const Array& to, const Array& from, std::size_t size = kSize) const {
    cuda("cuMemcpyAsync", to.data(), from.data(), size, cuda_stream);
  }
  void synchronize() const { cuda("cuStreamSynchronize", cuda_stream); }

  void* cuda_stream = nullptr;
  MPIX_Stream stream = MPIX_STREAM_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  const int next = (rank() + 1) % size();
  const int previous = (rank() + size() - 1) % size();
};

TEST(Queries, SayCudaOnly) {
  int supported = 0;
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported);
  EXPECT_EQ(supported, 1);
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &supported);
  EXPECT_EQ(supported, 0);
  EXPECT_EQ(MPIX_Query_cuda_support(), 1);
  EXPECT_EQ(MPIX_Query_ze_support(), 0);
}

// Rank 1 queues its receive before rank 0 has queued anything, so the call cannot have waited for the message.
TEST_F(Streams, CallsKeepTheStreamsOrderAndDoNotBlockTheHost) {
  const Array source(pattern(kSize, rank()));
  const Array wire(pattern(kSize, 50));
  const Array result(Bytes(kSize, 0));
  MPI_Status status{};
  if (rank() == 1) {
    MPIX_Recv_enqueue(wire.data(), kSize, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    copy_on_stream(result, wire);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank() == 0) {
    copy_on_stream(wire, source);
    MPIX_Send_enqueue(wire.data(), kSize / 2, MPI_BYTE, 1, 5, comm);
    copy_on_stream(wire, result);
  }
  synchronize();
  if (rank() != 1) return;
  Bytes expected = pattern(kSize, 50);
  std::copy_n(pattern(kSize, 0).begin(), kSize / 2, expected.begin());
  EXPECT_TRUE(same(result.read(), expected));
  EXPECT_EQ(status.MPI_SOURCE, 0);
  EXPECT_EQ(status.MPI_TAG, 5);
}

TEST_F(Streams, StridedDataGoesRoundARing) {
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(kSize / 16, 8, 16, MPI_BYTE, &column);
  MPI_Type_commit(&column);
  const Array array(pattern(kSize, rank()));
  Bytes expected = pattern(kSize, rank());
  const Bytes theirs = pattern(kSize, previous);
  for (int at = 0; at < kSize; at += 16) std::copy_n(theirs.begin() + at, 8, expected.begin() + at + 8);

  for (const bool stream_waits : {true, false}) {
    array.write(pattern(kSize, rank()));
    std::array<MPI_Request, 2> requests{};
    MPIX_Irecv_enqueue(array.data() + 8, 1, column, previous, 0, comm, &requests[0]);
    MPIX_Isend_enqueue(array.data(), 1, column, next, 0, comm, &requests[1]);
    (stream_waits ? MPIX_Waitall_enqueue : MPI_Waitall)(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(requests[0], MPI_REQUEST_NULL);
    synchronize();
    EXPECT_TRUE(same(array.read(), expected));
  }
  MPI_Type_free(&column);
}

TEST_F(Streams, OrdinarySendMeetsQueuedReceive) {
  const Array array(pattern(kSize, rank()));
  if (rank() == 0) MPI_Send(array.data(), kSize, MPI_BYTE, 1, 0, comm);
  if (rank() != 1) return;
  MPIX_Recv_enqueue(array.data(), kSize, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
  synchronize();
  EXPECT_TRUE(same(array.read(), pattern(kSize, 0)));
}

TEST_F(Streams, AllreducesFollowEachOther) {
  const Array in(bytes_of(std::vector<int>(1000, rank() + 1)));
  const Array out(Bytes(4000, 0));
  MPIX_Allreduce_enqueue(in.data(), out.data(), 1000, MPI_INT, MPI_SUM, comm);
  MPIX_Allreduce_enqueue(MPI_IN_PLACE, out.data(), 1000, MPI_INT, MPI_SUM, comm);
  synchronize();
  EXPECT_TRUE(same(out.read(), bytes_of(std::vector<int>(1000, size() * size() * (size() + 1) / 2))));
}

TEST_F(Streams, GraphRepeatsItsCallsWithNewData) {
  const Array mine(Bytes(kSize, 0));
  const Array theirs(Bytes(kSize, 0));
  const Graph graph(cuda_stream, [&] {
    MPI_Request request = MPI_REQUEST_NULL;
    MPIX_Irecv_enqueue(theirs.data(), kSize, MPI_BYTE, previous, 0, comm, &request);
    MPIX_Send_enqueue(mine.data(), kSize, MPI_BYTE, next, 0, comm);
    MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, mine.data(), kSize, MPI_BYTE, MPI_BXOR, comm);
  });
  for (int launch = 0; launch < 3; ++launch) {
    mine.write(Bytes(kSize, 1 << (rank() + launch)));
    graph.launch(cuda_stream);
    synchronize();
    EXPECT_TRUE(same(theirs.read(), Bytes(kSize, 1 << (previous + launch))));
    EXPECT_TRUE(same(mine.read(), Bytes(kSize, ((1 << size()) - 1) << launch)));
  }
}

TEST_F(Streams, FailureIsReportedByTheNextCall) {
  return_errors();
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const Array array(Bytes(8, 0));
  EXPECT_TRUE(
      is_error(MPIX_Send_enqueue(array.data(), 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD), MPI_ERR_COMM, "no CUDA stream"));
  if (rank() == 0) MPIX_Send_enqueue(array.data(), 8, MPI_BYTE, 1, 0, comm);
  if (rank() == 1) MPIX_Recv_enqueue(array.data(), 4, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
  synchronize();
  if (rank() == 1) EXPECT_TRUE(is_error(MPIX_Stream_progress(stream), MPI_ERR_TRUNCATE, "MPIX_Recv_enqueue"));
}

}  // namespace
}  // namespace baton::test
