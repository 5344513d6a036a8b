// Opening files, and all that is done to them besides reading and writing.
#include <fcntl.h>

#include <bit>

#include "api/mpi/arguments.hpp"
#include "api/mpi/environment.hpp"
#include "api/mpi/errhandler.hpp"
#include "api/mpi/file.hpp"
#include "api/mpi/group.hpp"

namespace baton::mpi {
namespace {

using file::Direction;
using file::Offset;

class NullFile final : public ErrorScope {
 public:
  NullFile() {
    define_errhandlers();
    make_immortal();
    set_errhandler(os::Ref(handles<Errhandler>.find(MPI_ERRORS_RETURN)));
  }
  [[nodiscard]] HandleBits handle_bits() const override { return bits_of(MPI_FILE_NULL); }
};

file::HintList hints_in(const Info* info) { return info != nullptr ? info->entries() : file::HintList{}; }

file::Mode mode_of(int amode) {
  constexpr int kAccess = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR;
  constexpr int kKnown = kAccess | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
                         MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND;
  const auto has = [&](int bits) { return (amode & bits) != 0; };
  const auto forbid = [&](bool mistaken, const char* why) {
    if (mistaken) reject(MPI_ERR_AMODE, "amode is {}, which {}", amode, why);
  };
  forbid(has(~kKnown), "has bits that are no file's mode");
  forbid(!std::has_single_bit<unsigned>(amode & kAccess),
         "must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR");
  forbid(has(MPI_MODE_RDONLY) && has(MPI_MODE_CREATE | MPI_MODE_EXCL),
         "has MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL");
  forbid(has(MPI_MODE_RDWR) && has(MPI_MODE_SEQUENTIAL), "has MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL");
  int flags = has(MPI_MODE_RDONLY) ? O_RDONLY : has(MPI_MODE_WRONLY) ? O_WRONLY : O_RDWR;
  if (has(MPI_MODE_CREATE)) flags |= has(MPI_MODE_EXCL) ? O_CREAT | O_EXCL : O_CREAT;
  return {flags, has(MPI_MODE_APPEND), has(MPI_MODE_DELETE_ON_CLOSE)};
}

void file_open(Comm& comm, std::string_view name, int amode, const Info* info, MPI_File& handle) {
  handle = MPI_FILE_NULL;
  if (comm.inter()) reject(MPI_ERR_COMM, "comm is an intercommunicator");
  const auto choose_mode = [&] { return mode_of(amode); };
  const os::Ref<const Datatype> byte(handles<Datatype>.find(MPI_BYTE));
  const auto file = os::make_ref<File>(os::make_ref<file::File>(comm, name, choose_mode, hints_in(info)), amode,
                                       File::Description{byte, byte, &datarep_named("native")});
  file->inherit_errhandler(file_scope(MPI_FILE_NULL));
  handle = handles<File>.add(file);
}

// The file is closed even if that fails.
void file_close(MPI_File& handle) {
  resolve<File>(handle, "fh").require_no_split();
  const os::Ref<File> file = handles<File>.remove(std::exchange(handle, MPI_FILE_NULL));
  try {
    file->opened().close();
  } catch (const std::exception& error) {
    file->handle = MPI_FILE_NULL;
    reject_on(file.get(), current_error_class(), "{}", error.what());
  }
}

void file_delete(std::string_view name, const Info* /*info*/) {
  require_running();
  file::remove_file(file::path_of(name));
}

void change_size(File& file, const collective::Name& call, MPI_Offset size, void (file::Storage::*change)(Offset)) {
  file.require_random_access();
  file.require(Direction::kWrite);
  file.opened().require_same(call, "size", size);
  check_not_negative(MPI_ERR_ARG, size, "size");
  file.opened().once(call, [&] { (file.opened().storage().*change)(size); });
}

void set_size(File& file, MPI_Offset size) { change_size(file, "MPI_File_set_size", size, &file::Storage::resize); }
void preallocate(File& file, MPI_Offset size) {
  change_size(file, "MPI_File_preallocate", size, &file::Storage::allocate);
}

void sync(File& file) {
  file.opened().together("MPI_File_sync", [&] { file.opened().storage().sync(); });
}

void get_size(const File& file, MPI_Offset& size) { size = file.opened().storage().size(); }
void get_amode(const File& file, int& amode) { amode = file.amode; }
void get_group(const File& file, MPI_Group& group) { group = publish_group(file.opened().ranks().local()); }
void get_atomicity(const File& file, int& flag) { flag = file.opened().atomic() ? 1 : 0; }
void set_atomicity(File& file, bool flag) { file.opened().set_atomic("MPI_File_set_atomicity", flag); }
void set_info(File& file, const Info* info) { file.opened().set_hints("MPI_File_set_info", hints_in(info)); }

void get_info(const File& file, MPI_Info& info) {
  Info::Entries entries = file.opened().hints().describe();
  entries.emplace_back("filename", file.opened().storage().path().substr(0, MPI_MAX_INFO_VAL - 1));
  entries.emplace_back("mpi_memory_alloc_kinds", kMemoryKinds);
  if (const std::string route = file.opened().storage().last_route(); !route.empty()) {
    entries.emplace_back("baton_route", route.substr(0, MPI_MAX_INFO_VAL - 1));
  }
  info = publish_info(std::move(entries));
}

// ---- Views

// The class is the one that programs written for ROMIO expect.
void check_order(const File& file, const Datatype& type, const char* name) {
  if (type.size() == 0) return;
  const std::ptrdiff_t lowest = type.layout().data_bounds().lower;
  if (lowest < 0) reject(MPI_ERR_IO, "{} has a displacement of {}, but none may be negative", name, lowest);
  const file::Order order = file::survey(type.layout()).order;
  if (order == file::Order::kDescending) reject(MPI_ERR_IO, "{} has displacements that decrease", name);
  if (order == file::Order::kOverlapping && (file.amode & MPI_MODE_RDONLY) == 0) {
    reject(MPI_ERR_IO, "{} has parts that overlap, but the file is open for writing", name);
  }
}

Offset displacement_for(const File& file, MPI_Offset displacement) {
  if (displacement != MPI_DISPLACEMENT_CURRENT) return check_not_negative(MPI_ERR_ARG, displacement, "disp");
  if ((file.amode & MPI_MODE_SEQUENTIAL) == 0) {
    reject(MPI_ERR_ARG, "disp is MPI_DISPLACEMENT_CURRENT, but the file was opened without MPI_MODE_SEQUENTIAL");
  }
  return file.opened().view().offset_of(file.opened().shared_pointer().get());
}

void set_view(File& file, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, std::string_view name,
              const Info* info) {
  constexpr collective::Name kCall = "MPI_File_set_view";
  File::Description description;
  file.opened().set_view(kCall, [&] {
    file.require_no_split();
    description = {os::Ref(&check_committed(etype, "etype")), os::Ref(&check_committed(filetype, "filetype")),
                   &datarep_named(name)};
    const os::Ref<const Datatype> unit = description.datarep->stored(*description.etype);
    const os::Ref<const Datatype> tile = description.datarep->stored(*description.filetype);
    check_order(file, *unit, "etype");
    check_order(file, *tile, "filetype");
    description.etype_size = std::max<std::size_t>(unit->size(), 1);
    if (tile->size() != 0 && (unit->size() == 0 || tile->size() % unit->size() != 0)) {
      reject(MPI_ERR_TYPE, "filetype has {} bytes, so it is not made of etypes, which have {}", tile->size(),
             unit->size());
    }
    return file::View(displacement_for(file, displacement), tile->definition().layout);
  });
  file.view = std::move(description);
  file.opened().set_hints(kCall, hints_in(info));
}

void get_view(const File& file, MPI_Offset& displacement, MPI_Datatype& etype, MPI_Datatype& filetype, char* datarep) {
  displacement = file.opened().view().displacement();
  etype = hand_out(*file.view.etype);
  filetype = hand_out(*file.view.filetype);
  copy_string(file.view.datarep->name(), datarep, MPI_MAX_DATAREP_STRING);
}

void get_type_extent(const File& file, const Datatype& type, auto& extent) {
  extent = file.view.datarep->stored(type)->extent();
}

void get_byte_offset(const File& file, MPI_Offset offset, MPI_Offset& displacement) {
  displacement = file.opened().view().offset_of(file.position_at(offset));
}

// ---- Pointers

Offset sought(const File& file, Offset current, MPI_Offset offset, int whence) {
  if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END) {
    reject(MPI_ERR_ARG, "whence is {}, which is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END", whence);
  }
  if (whence == MPI_SEEK_SET) return file.position_at(offset);
  file::File& opened = file.opened();
  const MPI_Offset base =
      file.offset_at(whence == MPI_SEEK_CUR ? current : opened.view().position_of(opened.storage().size()));
  if (offset < -base) reject(MPI_ERR_ARG, "offset is {}, but the view starts only {} etypes back", offset, base);
  return file.position_at(datatype::checked_sum(base, offset));
}

void seek(File& file, MPI_Offset offset, int whence) {
  file.require_random_access();
  file.opened().own_pointer() = sought(file, file.opened().own_pointer(), offset, whence);
}

void seek_shared(File& file, MPI_Offset offset, int whence) {
  constexpr collective::Name kCall = "MPI_File_seek_shared";
  file.require_random_access();
  file::File& opened = file.opened();
  opened.require_same(kCall, "offset", offset);
  opened.require_same(kCall, "whence", whence);
  Offset position = 0;
  opened.together(kCall, [] {});
  opened.together(kCall, [&] { position = sought(file, opened.shared_pointer().get(), offset, whence); });
  opened.once(kCall, [&] { opened.shared_pointer().set(position); });
}

void get_position(const File& file, MPI_Offset& offset) {
  file.require_random_access();
  offset = file.offset_at(file.opened().own_pointer());
}

void get_position_shared(const File& file, MPI_Offset& offset) {
  offset = file.offset_at(file.opened().shared_pointer().get());
}

}  // namespace

// A part of an etype, which the file may end with, counts as one.
MPI_Offset File::offset_at(Offset position) const {
  return static_cast<MPI_Offset>((position + view.etype_size - 1) / view.etype_size);
}

Offset File::position_at(MPI_Offset offset) const {
  return datatype::checked_product(check_not_negative(MPI_ERR_ARG, offset, "offset"), view.etype_size);
}

void File::require_random_access() const {
  if ((amode & MPI_MODE_SEQUENTIAL) != 0) {
    reject(MPI_ERR_UNSUPPORTED_OPERATION,
           "the file was opened with MPI_MODE_SEQUENTIAL, so only its shared pointer works");
  }
}

void File::require(Direction direction) const {
  const std::string& path = opened_->storage().path();
  if (direction == Direction::kWrite && (amode & MPI_MODE_RDONLY) != 0) {
    reject(MPI_ERR_READ_ONLY, "\"{}\" was opened with MPI_MODE_RDONLY", path);
  }
  if (direction == Direction::kRead && (amode & MPI_MODE_WRONLY) != 0) {
    reject(MPI_ERR_ACCESS, "\"{}\" was opened with MPI_MODE_WRONLY", path);
  }
}

void File::require_no_split() const {
  if (split.operation) reject(MPI_ERR_IO, "{} has not been ended", split.begun_by);
}

ErrorScope& file_scope(MPI_File handle) {
  if (handle != MPI_FILE_NULL) return resolve<File>(handle, "file");
  static auto& null_file = *new NullFile;
  return null_file;
}

template <>
int report<File>(const char* call, MPI_File handle) {
  File* file = handles<File>.find(handle);
  return report(call, file != nullptr ? file : &file_scope(MPI_FILE_NULL));
}

}  // namespace baton::mpi

#include "bindings/files.inc"
