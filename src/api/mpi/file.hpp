#pragma once

#include <string_view>

#include "api/mpi/datarep.hpp"
#include "api/mpi/request.hpp"
#include "file/file.hpp"

namespace baton::mpi {

class File final : public ErrorScope {
 public:
  static constexpr HandleKind kKind = HandleKind::kFile;
  using Handle = MPI_File;

  // The view as the program described it.
  struct Description {
    os::Ref<const Datatype> etype;
    os::Ref<const Datatype> filetype;
    const Datarep* datarep = nullptr;
    std::size_t etype_size = 1;  // in the file
  };

  // A split collective between its two calls, or nothing.
  struct Split {
    std::string_view begun_by;
    os::Ref<Operation> operation;
  };

  File(os::Ref<file::File> opened, int mode, Description first_view)
      : amode(mode), view(std::move(first_view)), opened_(std::move(opened)) {}

  [[nodiscard]] HandleBits handle_bits() const override { return bits_of(handle); }
  [[nodiscard]] file::File& opened() const { return *opened_; }

  // Between offsets, which count etypes, and positions, which count bytes.
  [[nodiscard]] file::Offset position_at(MPI_Offset offset) const;
  [[nodiscard]] MPI_Offset offset_at(file::Offset position) const;

  // Each throws if the access mode forbids it.
  void require_random_access() const;
  void require(file::Direction direction) const;
  // Throws if a split collective is under way.
  void require_no_split() const;

  MPI_File handle = MPI_FILE_NULL;
  const int amode;
  Description view;
  Split split;

 private:
  os::Ref<file::File> opened_;
};

// For MPI_FILE_NULL, what holds the error handler that new files start with.
ErrorScope& file_scope(MPI_File handle);

// An error of no open file goes to that handler.
template <>
[[gnu::cold]] int report<File>(const char* call, MPI_File handle);

}  // namespace baton::mpi
