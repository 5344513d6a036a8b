#include "api/mpi/arguments.hpp"

namespace baton::mpi {

void reject_negative(int error_class, std::int64_t value, const char* name) {
  reject(error_class, "{} is {}, but must not be negative", name, value);
}

void reject_null(const char* name) { reject(MPI_ERR_ARG, "{} is a null pointer", name); }

void reject_rank(int error_class, int rank, const Comm& comm, const char* name) {
  reject(error_class, "{} is {}, but the {} has ranks 0 to {}", name, rank,
         comm.inter() ? "remote group" : "communicator", comm.remote_size() - 1);
}

std::string_view object_name(std::string_view name) {
  name = name.substr(0, MPI_MAX_OBJECT_NAME - 1);
  return name.substr(0, name.find_last_not_of(' ') + 1);
}

int copy_string(std::string_view text, char* to, int capacity) {
  const std::size_t length = text.copy(to, capacity - 1);
  to[length] = '\0';
  return static_cast<int>(length);
}

}  // namespace baton::mpi
