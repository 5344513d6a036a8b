#include "audit/names.hpp"

#include <array>

#include "audit/system.hpp"

namespace baton::audit {
namespace {

struct Name {
  std::string_view stem;
  std::string_view major;  // the first number after ".so", or "*" for any or none
  Library library;
};

constexpr Library kMpichFortran{Abi::kMpich, "/mpich/libmpifort.so.12"};
constexpr Library kOpenMpiFortran{Abi::kOpenMpi, "/openmpi/libmpi_mpifh.so.40"};

// The first that fits counts.
constexpr auto kNames = std::to_array<Name>({
    {"libmpi_abi", "1", {Abi::kStandard}},
    {"libmpi_abi", "", {Abi::kStandard}},
    {"libmpi_abi", "*", {Abi::kUnknown}},  // drafts of the standard
    {"libmpi", "12", {Abi::kMpich}},
    {"libmpi", "0", {Abi::kMpich}},
    {"libmpi", "", {Abi::kAny}},
    {"libmpi", "40", {Abi::kOpenMpi}},
    {"libmpi", "*", {Abi::kUnknown}},
    {"libmpich", "12", {Abi::kMpich}},
    {"libmpich", "", {Abi::kMpich}},
    {"libmpich", "*", {Abi::kUnknown}},
    {"libmpifort_abi", "*", {Abi::kStandard, "/libmpifort_abi.so.1"}},
    {"libmpifort", "*", kMpichFortran},
    {"libmpichfort", "*", kMpichFortran},
    {"libmpicxx", "*", {Abi::kMpich}},
    {"libmpichcxx", "*", {Abi::kMpich}},
    {"libmpi_mpifh", "*", kOpenMpiFortran},
    {"libmpi_usempi", "*", kOpenMpiFortran},
    {"libmpi_usempi_ignore_tkr", "*", kOpenMpiFortran},
    {"libmpi_usempif08", "*", kOpenMpiFortran},
    {"libmpi_cxx", "*", {Abi::kOpenMpi, "/openmpi/libmpi_cxx.so.40"}},
});

// The last two groups are gfortran's modules and the namespace MPI.
constexpr auto kSymbolPrefixes = std::to_array<std::string_view>({
    "MPI_", "PMPI_", "MPIX_", "PMPIX_", "MPIR_", "OMPI_", "ompi_", "mpi_", "pmpi_", "mpix_",  //
    "__mpi_", "__pmpi_",                                                                      //
    "_ZN3MPI", "_ZNK3MPI", "_ZTVN3MPI",                                                       //
});

}  // namespace

Library classify(std::string_view name) {
  name = after(name, name.rfind('/') + 1);
  const std::size_t suffix = name.find(".so");
  if (!starts_with(name, "libmpi") || suffix == std::string_view::npos) return {};
  const std::string_view stem = before(before(name, suffix), name.find('-'));  // wheels add -<hash> to their copies
  const std::string_view version = after(name, suffix + 4);
  const std::string_view major = before(version, version.find('.'));
  for (const Name& known : kNames) {
    if (known.stem == stem && (known.major == "*" || known.major == major)) return known.library;
  }
  return {};
}

std::string_view file_of(Abi abi) {
  if (abi == Abi::kStandard) return "/libmpi_abi.so.1";
  return abi == Abi::kMpich ? "/mpich/libmpi.so.12" : "/openmpi/libmpi.so.40";
}

bool is_nccl(std::string_view name) {
  name = after(name, name.rfind('/') + 1);
  return name == "libnccl.so" || name == "libnccl.so.2" || starts_with(name, "libnccl.so.2.");
}

bool is_mpi_symbol(const char* symbol) {
  for (const std::string_view prefix : kSymbolPrefixes) {
    std::size_t same = 0;
    while (same < prefix.size() && symbol[same] == prefix[same]) ++same;
    if (same == prefix.size()) return true;
  }
  return false;
}

}  // namespace baton::audit
