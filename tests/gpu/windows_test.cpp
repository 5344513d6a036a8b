// One-sided operations with device memory at the origin, at the target, or both.
#include "gpu/device.hpp"

namespace baton::test {
namespace {

Bytes integers(int count, int value) { return bytes_of(std::vector<int>(count, value)); }

TEST(Windows, TakeDeviceMemoryOnEitherSide) {
  const int next = (rank() + 1) % size();
  for (const auto& [origin, target] :
       {std::pair{Place::kDevice, Place::kDevice}, std::pair{Place::kDevice, Place::kPageable},
        std::pair{Place::kPageable, Place::kDevice}}) {
    for (const int count : {2, 50'000}) {
      const Array exposed(integers(count, 0), target);
      const Array fives(integers(count, 5), origin);
      const Array fetched(integers(count, 0), origin);
      MPI_Datatype alternate = MPI_DATATYPE_NULL;
      MPI_Type_vector(count / 2, 1, 2, MPI_INT, &alternate);
      MPI_Type_commit(&alternate);
      MPI_Win window = MPI_WIN_NULL;
      MPI_Win_create(exposed.data(), count * static_cast<MPI_Aint>(sizeof(int)), sizeof(int), MPI_INFO_NULL,
                     MPI_COMM_WORLD, &window);

      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
      MPI_Put(fives.data(), count, MPI_INT, next, 0, count, MPI_INT, window);
      MPI_Win_flush(next, window);
      MPI_Get_accumulate(fives.data(), count, MPI_INT, fetched.data(), count, MPI_INT, next, 0, count, MPI_INT, MPI_SUM,
                         window);
      MPI_Win_flush(next, window);
      EXPECT_TRUE(same(fetched.read(), integers(count, 5)));
      for (const int first : {0, 1})
        MPI_Accumulate(fives.data(), 1, alternate, next, first, 1, alternate, MPI_PROD, window);
      MPI_Win_flush(next, window);
      MPI_Get(fetched.data(), count, MPI_INT, next, 0, count, MPI_INT, window);
      MPI_Win_unlock(next, window);

      MPI_Win_free(&window);
      MPI_Type_free(&alternate);
      EXPECT_TRUE(same(fetched.read(), integers(count, 50)));
      EXPECT_TRUE(same(exposed.read(), integers(count, 50)));
    }
  }
}

TEST(Windows, AtomicsAndRequestsReachAttachedDeviceMemory) {
  const int next = (rank() + 1) % size();
  const Array exposed(integers(2, 0));
  const Array numbers(bytes_of(std::vector{5, 10, 7}));
  const Array fetched(integers(2, -1));
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_attach(window, exposed.data(), 8);
  std::vector<MPI_Aint> addresses(size());
  MPI_Get_address(exposed.data(), &addresses[rank()]);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, addresses.data(), 1, MPI_AINT, MPI_COMM_WORLD);

  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Rput(numbers.data(), 2, MPI_INT, next, addresses[next], 2, MPI_INT, window, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Win_flush(next, window);
  MPI_Fetch_and_op(numbers.data(), fetched.data(), MPI_INT, next, addresses[next], MPI_SUM, window);
  MPI_Compare_and_swap(numbers.data() + 8, numbers.data() + 4, fetched.data() + 4, MPI_INT, next, addresses[next] + 4,
                       window);
  MPI_Win_unlock(next, window);

  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_detach(window, exposed.data());
  MPI_Win_free(&window);
  EXPECT_TRUE(same(fetched.read(), bytes_of(std::vector{5, 10})));
  EXPECT_TRUE(same(exposed.read(), bytes_of(std::vector{10, 7})));
}

}  // namespace
}  // namespace baton::test
