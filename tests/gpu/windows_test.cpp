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

}  // namespace
}  // namespace baton::test
