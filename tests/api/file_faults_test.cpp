// Mistakes of the program, and failures of storage.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <limits>
#include <numeric>

#include "api/file_fixture.hpp"

namespace {

constexpr off_t kBoundless = std::numeric_limits<off_t>::max();
std::atomic<off_t> disk_size{kBoundless};
std::atomic<bool> grudging{false};  // writes are interrupted, or cut to a few bytes

// Stands in for a container's filter.
[[maybe_unused]] const bool io_uring_denied = std::getenv("DENY_IO_URING") != nullptr && [] {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(steps), steps};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) abort();
  return true;
}();

}  // namespace

// The library calls this one in place of the C library's.
extern "C" [[gnu::visibility("default")]] ssize_t pwrite(int descriptor, const void* data, size_t size, off_t offset) {
  static std::atomic<int> calls{0};
  if (offset >= disk_size) return errno = ENOSPC, -1;
  if (grudging && ++calls % 3 == 0) return errno = EINTR, -1;
  return syscall(SYS_pwrite64, descriptor, data, std::min<size_t>(size, grudging ? 7 : disk_size - offset), offset);
}

namespace baton::test {
namespace {

using FileFaultTest = FileTest;

TEST_F(FileFaultTest, ShortAndInterruptedWritesAreFinished) {
  open();
  interleave(1);
  Bytes mine(100);
  for (int i = 0; i < 100; ++i) mine[i] = i * size() + rank();
  grudging = true;
  MPI_File_write_all(file, mine.data(), 100, MPI_BYTE, &status);
  grudging = false;
  Bytes expected(100 * size());
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(contents(), expected);
}

TEST_F(FileFaultTest, AFullDiskIsAnError) {
  open();
  let_errors_return();
  disk_size = 60;
  EXPECT_TRUE(is_error(MPI_File_write(file, Bytes(100).data(), 100, MPI_BYTE, &status), MPI_ERR_NO_SPACE, "byte 60"));
  disk_size = kBoundless;
}

// Only the aggregator meets the full disk, and its own data fits.
TEST_F(FileFaultTest, ACollectiveFailureReachesTheRanksWhoseDataWasLost) {
  open(MPI_MODE_CREATE | MPI_MODE_RDWR, {{"romio_cb_write", "enable"}, {"cb_nodes", "1"}, {"cb_buffer_size", "100"}});
  let_errors_return();
  const Bytes mine(100, 1);
  if (rank() == 0) disk_size = 250;
  const int code = MPI_File_write_at_all(file, 100 * rank(), mine.data(), 100, MPI_BYTE, &status);
  disk_size = kBoundless;
  EXPECT_TRUE(rank() < 2 ? is_error(code, MPI_SUCCESS) : is_error(code, MPI_ERR_NO_SPACE, "on rank 0"));
  EXPECT_EQ(MPI_File_write_at_all(file, 100 * rank(), mine.data(), 100, MPI_BYTE, &status), MPI_SUCCESS);
  EXPECT_EQ(contents(), Bytes(100 * size(), 1));
}

TEST_F(FileFaultTest, ANonblockingWriteThatIsCutShortFailsItsWaitOrElseTheClose) {
  open();
  interleave(4);
  let_errors_return();
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const Bytes mine(1000);
  setrlimit(RLIMIT_FSIZE, &small);
  MPI_File_iwrite_all(file, mine.data(), 1000, MPI_BYTE, &request);
  const int together = MPI_Wait(&request, &status);
  MPI_File_iwrite_at(file, 0, mine.data(), 1000, MPI_BYTE, &request);
  const int alone = MPI_Wait(&request, &status);
  if (rank() == 0) {
    MPI_File_iwrite_at(file, 0, mine.data(), 1000, MPI_BYTE, &request);
    MPI_Request_free(&request);
  }
  const int unwatched = MPI_File_close(&file);
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(is_error(together, MPI_ERR_IO, "byte 100"));
  EXPECT_TRUE(is_error(alone, MPI_ERR_IO, "too large"));
  EXPECT_TRUE(is_error(unwatched, MPI_ERR_IO, "too large"));
}

TEST_F(FileFaultTest, FailuresToOpenReturnOnEveryRank) {
  const auto try_open = [&](const std::string& name, int amode) {
    const int code = MPI_File_open(MPI_COMM_WORLD, name.c_str(), amode, MPI_INFO_NULL, &file);
    EXPECT_EQ(file, MPI_FILE_NULL);
    return code;
  };
  const bool last = rank() == size() - 1;
  EXPECT_TRUE(is_error(try_open(path, MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, path));
  EXPECT_TRUE(is_error(MPI_File_delete(path.c_str(), MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE));
  EXPECT_TRUE(is_error(try_open(folder, MPI_MODE_RDONLY), MPI_ERR_BAD_FILE));
  EXPECT_TRUE(is_error(try_open(path, MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE));
  EXPECT_TRUE(is_error(try_open(path, MPI_MODE_CREATE), MPI_ERR_AMODE, "exactly one"));
  set_contents({});
  EXPECT_TRUE(is_error(try_open(path, MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS));
  EXPECT_TRUE(is_error(try_open(last ? path + "2" : path, MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "data2"));
  if (size() == 1) return;
  EXPECT_TRUE(is_error(try_open(path, last ? MPI_MODE_RDWR : MPI_MODE_RDONLY), MPI_ERR_NOT_SAME));
}

TEST_F(FileFaultTest, MistakesAreNamed) {
  set_contents(Bytes(16));
  open(MPI_MODE_RDONLY);
  let_errors_return();
  int value = 0;
  EXPECT_TRUE(is_error(MPI_File_write(file, &value, 1, MPI_INT, &status), MPI_ERR_READ_ONLY));
  EXPECT_TRUE(is_error(MPI_File_read_at(file, -1, &value, 1, MPI_INT, &status), MPI_ERR_ARG, "offset is -1"));
  EXPECT_TRUE(is_error(MPI_File_read_at(file, kBoundless - 1, &value, 1, MPI_INT, &status), MPI_ERR_ARG));
  EXPECT_TRUE(is_error(MPI_File_seek(file, -17, MPI_SEEK_END), MPI_ERR_ARG, "offset is -17"));
  EXPECT_TRUE(is_error(MPI_File_seek_shared(file, 0, 12345), MPI_ERR_ARG, "whence"));
  EXPECT_TRUE(is_error(MPI_File_read(MPI_FILE_NULL, &value, 1, MPI_INT, &status), MPI_ERR_FILE));
  EXPECT_TRUE(is_error(MPI_File_read_all_end(file, &value, &status), MPI_ERR_IO, "MPI_File_read_all_begin"));
  MPI_File_read_all_begin(file, &value, 1, MPI_INT);
  EXPECT_TRUE(is_error(MPI_File_read_ordered_begin(file, &value, 1, MPI_INT), MPI_ERR_IO, "not been ended"));
  MPI_File_read_all_end(file, &value, &status);

  const auto view = [&](MPI_Offset displacement, MPI_Datatype filetype, const char* datarep = "native") {
    return MPI_File_set_view(file, displacement, MPI_INT, filetype, datarep, MPI_INFO_NULL);
  };
  MPI_Datatype backwards = MPI_DATATYPE_NULL;
  const int places[] = {3, 0};
  MPI_Type_create_indexed_block(2, 1, places, MPI_INT, &backwards);
  EXPECT_TRUE(is_error(view(0, keep(backwards)), MPI_ERR_IO, "decrease"));
  EXPECT_TRUE(is_error(view(0, MPI_SHORT), MPI_ERR_TYPE, "not made of etypes"));
  EXPECT_TRUE(is_error(view(0, MPI_INT, "xdr"), MPI_ERR_UNSUPPORTED_DATAREP, "xdr"));
  EXPECT_TRUE(is_error(view(rank() == 0 ? -8 : 0, MPI_INT), MPI_ERR_ARG, "disp is -8"));
  EXPECT_EQ(view(0, MPI_INT), MPI_SUCCESS);
  EXPECT_TRUE(is_error(MPI_File_read(file, &value, 3, MPI_BYTE, &status), MPI_ERR_TYPE, "whole number"));

  open(MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
  let_errors_return();
  EXPECT_TRUE(is_error(MPI_File_read_shared(file, &value, 1, MPI_INT, &status), MPI_ERR_ACCESS));
  EXPECT_TRUE(is_error(MPI_File_write(file, &value, 1, MPI_INT, &status), MPI_ERR_UNSUPPORTED_OPERATION));
}

std::vector<MPI_File> called_on;
void note_call(MPI_File* on, int* /*code*/, ...) { called_on.push_back(*on); }

TEST_F(FileFaultTest, NewFilesStartWithTheHandlerOfTheNullFile) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
  EXPECT_EQ(handler, MPI_ERRORS_RETURN);
  MPI_File_create_errhandler(note_call, &handler);
  MPI_File_set_errhandler(MPI_FILE_NULL, handler);
  MPI_Errhandler_free(&handler);
  MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
  EXPECT_TRUE(is_error(MPI_File_set_size(file, -1), MPI_ERR_ARG, "size is -1"));
  EXPECT_EQ(MPI_File_call_errhandler(file, MPI_ERR_IO), MPI_SUCCESS);
  EXPECT_EQ(called_on, (std::vector<MPI_File>{MPI_FILE_NULL, file, file}));
}

}  // namespace
}  // namespace baton::test
