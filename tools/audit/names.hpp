// What the names of MPI libraries and of their symbols mean.
#pragma once

#include <cstdint>
#include <string_view>

namespace baton::audit {

enum class Abi : std::uint8_t {
  kNone,  // not an MPI library
  kStandard,
  kMpich,
  kOpenMpi,
  kAny,  // libmpi.so, which every vendor has
  kUnknown,
};

struct Library {
  Abi abi = Abi::kNone;
  std::string_view companion{};  // Baton's file, if this is a library of Fortran or C++ bindings
};

// `name` is as given to the loader, with or without a folder.
Library classify(std::string_view name);

// The library that holds the engine. Like a companion's, its path follows that of Baton's folder of libraries.
std::string_view file_of(Abi abi);

// Whether `name`, with or without a folder, is NCCL's library of release 2. Its plug-ins are not.
bool is_nccl(std::string_view name);
inline constexpr std::string_view kNcclFile = "/nccl/libnccl.so.2";

// Whether it is an MPI library's job to define this symbol.
bool is_mpi_symbol(const char* symbol);

}  // namespace baton::audit
