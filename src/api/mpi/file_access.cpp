// Reading and writing files. The calls differ in where they start, who takes part and how they end.
#include "api/mpi/arguments.hpp"
#include "api/mpi/file.hpp"
#include "file/access.hpp"

namespace baton::mpi {
namespace {

using file::Direction;
using file::Offset;
using enum memory::dma::Direction;

enum class Way : std::uint8_t {
  kOwn,  // at the individual pointer
  kAt,   // at an explicit offset
  kShared,
  kOwnAll,  // the rest are collective
  kAtAll,
  kOrdered,
};
using enum Way;

// Ranks may mix explicit offsets and pointers in one collective access, so its name says neither.
constexpr collective::Name name_of(Direction direction) {
  return direction == kRead ? collective::Name("a collective read of a file") : "a collective write of a file";
}

class FileOperation final : public Operation {
 public:
  // `offset` matters only to the ways that have one.
  FileOperation(File& file, Direction direction, Way way, MPI_Offset offset, const Data& data) : Operation(&file) {
    const datatype::Buffer buffer = data.buffer();
    file.require(direction);
    if (way != kShared && way != kOrdered) file.require_random_access();
    if (buffer.bytes != 0) {
      auto& type = resolve<Datatype>(data.type, data.type_name);
      conversion_ = file.view.datarep->conversion(direction, data.address, type, buffer);
      if (conversion_) signature_ = type.definition().signature;
    }
    file::Stream stream(buffer, conversion_);
    bytes_ = stream.size();
    if (bytes_ % file.view.etype_size != 0) {
      reject(MPI_ERR_TYPE, "the data takes {} bytes, which is not a whole number of the view's etypes of {}", bytes_,
             file.view.etype_size);
    }
    const Offset position = claim(file, direction, way, offset);
    access_ = os::make_ref<file::Access>(file.opened(), direction, position, std::move(stream),
                                         way >= kOwnAll ? std::optional(name_of(direction)) : std::nullopt);
  }

  void run() { access_->run(); }
  message::Request* start() override { return access_->start(); }
  void cancel() override {}

  void finish(MPI_Status* status) override {
    set_empty_status(status);
    try {
      const std::size_t stored = access_->result();
      const std::size_t bytes = conversion_ ? signature_->bytes_of(conversion_->elements_within(stored)) : stored;
      set_status(status, MPI_ANY_SOURCE, MPI_ANY_TAG, bytes);
    } catch (const std::exception& error) {
      reject_on(scope(), current_error_class(), "{}", error.what());
    }
  }

  // What a read found missing at the end of the file.
  [[nodiscard]] std::size_t shortfall() const { return bytes_ - access_->result(); }

 private:
  // Moves the pointer, if there is one, past the data.
  [[nodiscard]] Offset claim(File& file, Direction direction, Way way, MPI_Offset offset) const {
    file::File& opened = file.opened();
    if (way == kAt || way == kAtAll) return file.position_at(offset);
    if (way == kShared) return opened.shared_pointer().pass(bytes_);
    if (way == kOrdered) return opened.claim_in_order(name_of(direction), bytes_);
    return opened.own_pointer().fetch_add(static_cast<Offset>(bytes_));
  }

  os::Ref<file::Conversion> conversion_;
  datatype::SignatureRef signature_;  // of the program's data, if it is converted
  std::size_t bytes_ = 0;             // in the file
  os::Ref<file::Access> access_;
};

// In the next three pairs, the first is for the calls that take an offset.

template <Direction kDirection, Way kWay>
void blocking(File& file, MPI_Offset offset, const Data& data, MPI_Status* status) {
  FileOperation operation(file, kDirection, kWay, offset, data);
  operation.run();
  operation.finish(status);
  if (kWay == kOwn || kWay == kOwnAll) {
    const std::size_t unread = operation.shortfall() / file.view.etype_size * file.view.etype_size;
    file.opened().own_pointer() -= static_cast<Offset>(unread);
  }
}
template <Direction kDirection, Way kWay>
void blocking(File& file, const Data& data, MPI_Status* status) {
  blocking<kDirection, kWay>(file, 0, data, status);
}

template <Direction kDirection, Way kWay>
void immediate(File& file, MPI_Offset offset, const Data& data, MPI_Request& request) {
  request = nonblocking(os::make_ref<FileOperation>(file, kDirection, kWay, offset, data));
}
template <Direction kDirection, Way kWay>
void immediate(File& file, const Data& data, MPI_Request& request) {
  immediate<kDirection, kWay>(file, 0, data, request);
}

constexpr const char* begin_call(Direction direction, Way way) {
  if (way == kOwnAll) return direction == kRead ? "MPI_File_read_all_begin" : "MPI_File_write_all_begin";
  if (way == kAtAll) return direction == kRead ? "MPI_File_read_at_all_begin" : "MPI_File_write_at_all_begin";
  return direction == kRead ? "MPI_File_read_ordered_begin" : "MPI_File_write_ordered_begin";
}

template <Direction kDirection, Way kWay>
void begin_split(File& file, MPI_Offset offset, const Data& data) {
  file.require_no_split();
  const auto operation = os::make_ref<FileOperation>(file, kDirection, kWay, offset, data);
  operation->activate();
  file.split = {begin_call(kDirection, kWay), operation};
}
template <Direction kDirection, Way kWay>
void begin_split(File& file, const Data& data) {
  begin_split<kDirection, kWay>(file, 0, data);
}

template <Direction kDirection, Way kWay>
void end_split(File& file, const void* /*buffer*/, MPI_Status* status) {
  const std::string_view expected = begin_call(kDirection, kWay);
  if (file.split.begun_by != expected) reject(MPI_ERR_IO, "{} is not under way on this file", expected);
  const os::Ref<Operation> operation = std::exchange(file.split, {}).operation;
  engine().wait_until([&] { return operation->done(); });
  operation->finish(status);
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/file_access.inc"
