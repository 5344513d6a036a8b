#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "api/harness.hpp"

namespace baton::test {

using Bytes = std::vector<unsigned char>;
using HintList = std::vector<std::pair<const char*, std::string>>;

// Gives each test a folder that all ranks share, and fails it if anything but the one file is left there.
class FileTest : public testing::Test {
 protected:
  void SetUp() override {
    folder = testing::TempDir() + "baton-file-XXXXXX";
    if (rank() == 0) {
      ASSERT_NE(mkdtemp(folder.data()), nullptr);
    }
    MPI_Bcast(folder.data(), static_cast<int>(folder.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
    path = folder + "/data";
  }

  void TearDown() override {
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
    for (MPI_Datatype& type : types_) MPI_Type_free(&type);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank() != 0) return;
    unlink(path.c_str());
    EXPECT_EQ(rmdir(folder.c_str()), 0);
  }

  // Errors on the file are fatal until let_errors_return().
  void open(int amode = MPI_MODE_CREATE | MPI_MODE_RDWR, const HintList& hints = {}, MPI_Comm comm = MPI_COMM_WORLD) {
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    for (const auto& [key, value] : hints) MPI_Info_set(info, key, value.c_str());
    EXPECT_EQ(MPI_File_open(comm, path.c_str(), amode, info, &file), MPI_SUCCESS);
    MPI_Info_free(&info);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  }
  void let_errors_return() { MPI_File_set_errhandler(file, MPI_ERRORS_RETURN); }

  void set_view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, const char* datarep = "native") {
    MPI_File_set_view(file, displacement, etype, filetype, datarep, MPI_INFO_NULL);
  }
  // Ranks take turns, with this many bytes each.
  void interleave(int block) {
    MPI_Datatype run = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(block, MPI_BYTE, &run);
    set_view(rank() * block, MPI_BYTE, resized(keep(run), block * size()));
  }

  // Commits it, and frees it after the test.
  MPI_Datatype keep(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return types_.emplace_back(type);
  }
  MPI_Datatype resized(MPI_Datatype type, MPI_Aint extent) {
    MPI_Type_create_resized(type, 0, extent, &type);
    return keep(type);
  }

  // These two are collective, and go round the library.
  [[nodiscard]] Bytes contents() const {
    MPI_Barrier(MPI_COMM_WORLD);
    const int descriptor = ::open(path.c_str(), O_RDONLY);
    Bytes bytes(lseek(descriptor, 0, SEEK_END));
    EXPECT_EQ(pread(descriptor, bytes.data(), bytes.size(), 0), std::ssize(bytes));
    close(descriptor);
    MPI_Barrier(MPI_COMM_WORLD);
    return bytes;
  }
  void set_contents(const Bytes& bytes) const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank() == 0) {
      const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT, 0600);
      EXPECT_EQ(write(descriptor, bytes.data(), bytes.size()), std::ssize(bytes));
      EXPECT_EQ(ftruncate(descriptor, std::ssize(bytes)), 0);
      close(descriptor);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }

  [[nodiscard]] int count(MPI_Datatype type = MPI_BYTE) const {
    int value = -1;
    MPI_Get_count(&status, type, &value);
    return value;
  }

  std::string folder;
  std::string path;
  MPI_File file = MPI_FILE_NULL;
  MPI_Status status{};
  MPI_Request request = MPI_REQUEST_NULL;

 private:
  std::vector<MPI_Datatype> types_;
};

}  // namespace baton::test
