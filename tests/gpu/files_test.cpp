#include "api/file_fixture.hpp"
#include "gpu/device.hpp"

namespace baton::test {
namespace {

using Files = FileTest;

TEST_F(Files, TakeDeviceBuffers) {
  constexpr int kItems = 5000;
  const Bytes in = pattern(8 * kItems, rank());
  const Array source(in);
  open(MPI_MODE_CREATE | MPI_MODE_RDWR, {{"cb_buffer_size", "10000"}, {"ind_rd_buffer_size", "10000"}});
  for (const char* datarep : {"native", "external32"}) {
    for (const int stride : {4, 8}) {
      MPI_Datatype type = resized(MPI_INT, stride);
      set_view(4 * rank(), MPI_INT, resized(MPI_INT, 4 * size()), datarep);
      MPI_File_write_at_all(file, 0, source.data(), kItems, type, &status);
      MPI_File_iwrite_at(file, kItems, source.data(), kItems, type, &request);
      MPI_Wait(&request, &status);

      Bytes expected(in.size());
      for (int item = 0; item < kItems; ++item) std::copy_n(&in[item * stride], 4, &expected[item * stride]);
      Bytes on_host(in.size());
      const Array alone{on_host};
      const Array together{on_host};
      MPI_File_read_at(file, 0, on_host.data(), kItems, type, &status);
      MPI_File_read_at(file, 0, alone.data(), kItems, type, &status);
      MPI_File_iread_at_all(file, kItems, together.data(), kItems, type, &request);
      MPI_Wait(&request, &status);
      EXPECT_TRUE(same(on_host, expected));
      EXPECT_TRUE(same(alone.read(), expected));
      EXPECT_TRUE(same(together.read(), expected));
    }
  }
}

}  // namespace
}  // namespace baton::test
