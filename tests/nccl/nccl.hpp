#pragma once

#include <nccl.h>

#include <chrono>
#include <thread>

#include "gpu/device.hpp"

namespace baton::test {

inline void ok(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetLastError(nullptr));
}

// For EXPECT_TRUE: the result is this one, and the latest error contains the text.
inline testing::AssertionResult is_refusal(ncclResult_t result, ncclResult_t expected, std::string_view text) {
  const std::string message = ncclGetLastError(nullptr);
  if (result == expected && message.find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "result " << result << ": " << message;
}

inline ncclUniqueId shared_id() {
  ncclUniqueId id{};
  if (rank() == 0) ok(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  return id;
}

// Polls until the state is another.
inline ncclResult_t state_after(ncclResult_t passing, ncclComm_t comm) {
  for (ncclResult_t state = passing;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    ok(ncclCommGetAsyncError(comm, &state));
    if (state != passing) return state;
  }
}

// The rest of the second stream comes after what the first holds so far.
inline void order(void* first, void* second) {
  void* event = nullptr;
  cuda("cuEventCreate", &event, 2U);
  cuda("cuEventRecord", event, first);
  cuda("cuStreamWaitEvent", second, event, 0U);
}

inline constexpr bool kHasKernels = BUILT_WITH_KERNELS;

// Elements of four bytes: on either side of BATON_GPU_ARENA_FROM as the tests set it, and not divisible by the ranks.
inline constexpr std::size_t kFew = 37;
inline constexpr std::size_t kMany = 9001;

template <class Number>
Bytes filled(std::size_t count, Number value) {
  return bytes_of(std::vector<Number>(count, value));
}

// A communicator of all the ranks, and a stream.
class Nccl : public testing::Test {
 protected:
  void SetUp() override {
    use_gpu();
    stream = static_cast<cudaStream_t>(new_stream());
    ok(ncclCommInitRank(&comm, size(), shared_id(), rank()));
  }
  void TearDown() override { EXPECT_EQ(HasFailure() ? ncclCommAbort(comm) : ncclCommDestroy(comm), ncclSuccess); }

  void synchronize() const { cuda("cuStreamSynchronize", stream); }
  void sum_in_place(const Array& array, std::size_t count, ncclComm_t among, void* on) const {
    ok(ncclAllReduce(array.data(), array.data(), count, ncclInt32, ncclSum, among, static_cast<cudaStream_t>(on)));
  }
  [[nodiscard]] bool stream_is_busy() const {
    void* event = nullptr;
    cuda("cuEventCreate", &event, 0U);
    cuda("cuEventRecord", event, stream);
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    return try_cuda("cuEventQuery", event) != 0;
  }

  cudaStream_t stream = nullptr;
  ncclComm_t comm = NCCL_COMM_NULL;
  const int next = (rank() + 1) % size();
  const int previous = (rank() + size() - 1) % size();
  const int triangle = size() * (size() + 1) / 2;  // the sum of rank() + 1
};

}  // namespace baton::test
