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

// The first that fits counts.
constexpr auto kNames = std::to_array<Name>({
    {"libmpi_abi", "1", Library::kStandard},
    {"libmpi_abi", "", Library::kStandard},
    {"libmpi_abi", "*", Library::kOtherMpi},  // drafts of the standard
    {"libmpi", "12", Library::kMpich},
    {"libmpi", "0", Library::kMpich},
    {"libmpi", "", Library::kUnversioned},
    {"libmpi", "40", Library::kOpenMpi},
    {"libmpi", "*", Library::kOtherMpi},
    {"libmpich", "12", Library::kMpich},
    {"libmpich", "", Library::kMpich},
    {"libmpich", "*", Library::kOtherMpi},
    {"libmpifort", "*", Library::kMpichBindings},
    {"libmpichfort", "*", Library::kMpichBindings},
    {"libmpicxx", "*", Library::kMpichBindings},
    {"libmpichcxx", "*", Library::kMpichBindings},
    {"libmpi_mpifh", "*", Library::kOpenMpi},
    {"libmpi_usempi", "*", Library::kOpenMpi},
    {"libmpi_usempi_ignore_tkr", "*", Library::kOpenMpi},
    {"libmpi_usempif08", "*", Library::kOpenMpi},
    {"libmpi_cxx", "*", Library::kOpenMpi},
});

bool starts_with(std::string_view text, std::string_view prefix) { return before(text, prefix.size()) == prefix; }

}  // namespace

Library classify(std::string_view name) {
  name = after(name, name.rfind('/') + 1);
  const std::size_t suffix = name.find(".so");
  if (!starts_with(name, "libmpi") || suffix == std::string_view::npos) return Library::kUnrelated;
  const std::string_view stem = before(before(name, suffix), name.find('-'));  // wheels add -<hash> to their copies
  const std::string_view version = after(name, suffix + 4);
  const std::string_view major = before(version, version.find('.'));
  for (const Name& known : kNames) {
    if (known.stem == stem && (known.major == "*" || known.major == major)) return known.library;
  }
  return Library::kUnrelated;
}

bool is_binding(std::string_view symbol) {
  if (starts_with(symbol, "mpi_") || starts_with(symbol, "pmpi_")) return symbol.back() == '_';
  if (starts_with(symbol, "__mpi_") || starts_with(symbol, "__pmpi_")) return true;  // gfortran's modules
  for (const std::string_view in_namespace_mpi : {"_ZN3MPI", "_ZNK3MPI", "_ZTVN3MPI"}) {
    if (starts_with(symbol, in_namespace_mpi)) return true;
  }
  return false;
}

}  // namespace baton::audit
