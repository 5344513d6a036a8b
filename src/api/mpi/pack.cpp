// Packed data is the stream that a message would carry, with no header.
#include <utility>

#include "api/mpi/arguments.hpp"
#include "api/mpi/datatype.hpp"
#include "datatype/external32.hpp"

namespace baton::mpi {
namespace {

using datatype::Buffer;

struct Names {
  const char* buffer;
  const char* size;
};
constexpr Names kOutput{"outbuf", "outsize"};
constexpr Names kInput{"inbuf", "insize"};

// The next `bytes` of the program's packed buffer.
Buffer stretch(const void* packed, MPI_Count size, MPI_Count position, std::size_t bytes, const Names& names) {
  check_not_negative(MPI_ERR_ARG, size, names.size);
  if (position < 0 || position > size) reject(MPI_ERR_ARG, "position is {}, but {} is {}", position, names.size, size);
  if (std::cmp_greater(bytes, size - position)) {
    reject(MPI_ERR_TRUNCATE, "the data takes {} bytes from position {}, but {} is only {}", bytes, position, names.size,
           size);
  }
  if (bytes == 0) return {};
  if (packed == nullptr) reject(MPI_ERR_ARG, "{} is a null pointer", names.buffer);
  std::byte* first = datatype::displaced(packed, position);
  return {first, bytes, nullptr, memory::kind_of(first)};
}

void pack(const Buffer& data, void* packed, MPI_Count size, auto& position, const Comm& /*comm*/) {
  datatype::copy(data, stretch(packed, size, position, data.bytes, kOutput), data.bytes);
  position += data.bytes;
}

void unpack(const void* packed, MPI_Count size, auto& position, const Buffer& data, const Comm& /*comm*/) {
  datatype::copy(stretch(packed, size, position, data.bytes, kInput), data, data.bytes);
  position += data.bytes;
}

void pack_size(MPI_Count count, const Datatype& type, const Comm& /*comm*/, auto& size) {
  std::size_t bytes = 0;
  set_or_undefined(size, __builtin_mul_overflow(count, type.size(), &bytes) ? std::nullopt : std::optional(bytes));
}

std::size_t external_size(std::string_view representation, const Datatype& type, MPI_Count count) {
  if (representation != "external32") {
    reject(MPI_ERR_UNSUPPORTED_DATAREP, R"(datarep is "{}", but must be "external32")", representation);
  }
  const std::size_t bytes = datatype::checked_product(count, type.size());
  return bytes == 0 ? 0 : type.definition().signature->external_size(bytes);
}

void pack_external(std::string_view representation, const Data& data, void* packed, MPI_Count size, auto& position) {
  const Buffer native = data.buffer();
  const auto& type = resolve<Datatype>(data.type, data.type_name);
  const Buffer external = stretch(packed, size, position, external_size(representation, type, data.count), kOutput);
  if (native.bytes != 0) datatype::to_external32(native, *type.definition().signature, external);
  position += external.bytes;
}

void unpack_external(std::string_view representation, const void* packed, MPI_Count size, auto& position,
                     const Data& data) {
  const Buffer native = data.buffer();
  const auto& type = resolve<Datatype>(data.type, data.type_name);
  const Buffer external = stretch(packed, size, position, external_size(representation, type, data.count), kInput);
  if (native.bytes != 0) datatype::from_external32(external, *type.definition().signature, native);
  position += external.bytes;
}

void pack_external_size(std::string_view representation, MPI_Count count, const Datatype& type, auto& size) {
  set_or_undefined(size, external_size(representation, type, count));
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/pack.inc"
