// The checks and conversions that the generated functions apply to their arguments. `name` is the parameter's.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "api/mpi/comm.hpp"
#include "api/mpi/datatype.hpp"
#include "api/mpi/failure.hpp"
#include "api/mpi/handle.hpp"
#include "api/mpi/info.hpp"
#include "datatype/buffer.hpp"

namespace baton::mpi {

[[noreturn, gnu::cold]] void reject_negative(int error_class, std::int64_t value, const char* name);
[[noreturn, gnu::cold]] void reject_null(const char* name);
[[noreturn, gnu::cold]] void reject_rank(int error_class, int rank, const Comm& comm, const char* name);

template <class Integer>
Integer check_not_negative(int error_class, Integer value, const char* name) {
  if (value < 0) [[unlikely]] {
    reject_negative(error_class, value, name);
  }
  return value;
}

inline MPI_Count check_count(MPI_Count count, const char* name) {
  return check_not_negative(MPI_ERR_COUNT, count, name);
}

inline int check_length(int length, const char* name) {
  return check_not_negative(std::string_view(name).ends_with("count") ? MPI_ERR_COUNT : MPI_ERR_ARG, length, name);
}

// MPI_TAG_UB is the largest int.
inline int check_tag(int tag, const char* name) { return check_not_negative(MPI_ERR_TAG, tag, name); }
inline int check_any_tag(int tag, const char* name) { return tag == MPI_ANY_TAG ? tag : check_tag(tag, name); }

inline bool is_remote_rank(int rank, const Comm& comm) {
  return static_cast<unsigned>(rank) < static_cast<unsigned>(comm.remote_size());
}

inline int check_destination(int rank, const Comm& comm, const char* name) {
  if (!is_remote_rank(rank, comm) && rank != MPI_PROC_NULL) [[unlikely]] {
    reject_rank(MPI_ERR_RANK, rank, comm, name);
  }
  return rank;
}

inline int check_source(int rank, const Comm& comm, const char* name) {
  return rank == MPI_ANY_SOURCE ? rank : check_destination(rank, comm, name);
}

inline int check_root(int rank, const Comm& comm, const char* name) {
  if (!is_remote_rank(rank, comm) && !(comm.inter() && (rank == MPI_ROOT || rank == MPI_PROC_NULL))) [[unlikely]] {
    reject_rank(MPI_ERR_ROOT, rank, comm, name);
  }
  return rank;
}

template <class Value>
Value* check_pointer(Value* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]] {
    reject_null(name);
  }
  return pointer;
}

inline std::string_view check_string(const char* text, const char* name) { return check_pointer(text, name); }

template <class Element>
std::span<Element> check_array(Element* array, MPI_Count length, const char* name) {
  check_not_negative(MPI_ERR_ARG, length, name);
  return {length == 0 ? array : check_pointer(array, name), static_cast<std::size_t>(length)};
}

// For a status that the call reads.
template <class Status>
Status& check_status(Status* status, const char* name) {
  if (status == MPI_STATUS_IGNORE) reject(MPI_ERR_ARG, "{} is MPI_STATUS_IGNORE, but this call reads it", name);
  return *check_pointer(status, name);
}

// Null if the program ignores the status.
inline MPI_Status* status_or_null(MPI_Status* status, const char* name, int length = 1) {
  return status == MPI_STATUS_IGNORE || length == 0 ? nullptr : check_pointer(status, name);
}

[[gnu::always_inline]] inline Datatype& check_committed(MPI_Datatype handle, const char* name) {
  auto& type = resolve<Datatype>(handle, name);
  if (!type.committed()) [[unlikely]] {
    reject(MPI_ERR_TYPE, "{} has not been committed", name);
  }
  return type;
}

// A buffer, count and datatype as the program passed them, with their parameters' names. Nothing is checked until
// it is used, because some arguments of a collective matter only at its root.
struct Data {
  const void* address;
  MPI_Count count;
  MPI_Datatype type;
  const char* address_name;
  const char* count_name;
  const char* type_name;

  [[nodiscard]] bool in_place() const { return address == MPI_IN_PLACE; }

  [[nodiscard, gnu::always_inline]] datatype::Buffer buffer() const {
    if (in_place()) [[unlikely]] {
      reject(MPI_ERR_BUFFER, "{} is MPI_IN_PLACE, which is not allowed here", address_name);
    }
    if (type == MPI_DATATYPE_NULL && count == 0) [[unlikely]] {  // MPICH allows it, so programs do it
      return {};
    }
    const MPI_Count items = check_count(count, count_name);
    return check_committed(type, type_name).buffer(address, items);
  }
};

// An array whose elements are narrow in a function and 64 bits wide in its large-count twin.
class Integers {
 public:
  // Its size is 0 until first() gives it one.
  template <class Integer>
  Integers(const Integer* data, const char* name) : data_(data), name_(name), wide_(sizeof(Integer) != sizeof(int)) {}

  [[nodiscard]] Integers first(MPI_Count size) const {
    Integers sized = *this;
    sized.size_ = check_array(static_cast<const char*>(data_), size, name_).size();
    return sized;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const char* name() const { return name_; }
  std::int64_t operator[](std::size_t index) const {
    if (!wide_) return static_cast<const int*>(data_)[index];
    std::int64_t value = 0;  // copied, because the elements may be long or long long
    __builtin_memcpy(&value, static_cast<const char*>(data_) + index * sizeof value, sizeof value);
    return value;
  }

 private:
  const void* data_;
  const char* name_;
  std::size_t size_ = 0;
  bool wide_;
};

// As much of a name as an object keeps: trailing blanks do not count.
std::string_view object_name(std::string_view name);

// Copies as much of the text as fits, with a terminator, and returns the length copied.
int copy_string(std::string_view text, char* to, int capacity);

}  // namespace baton::mpi
