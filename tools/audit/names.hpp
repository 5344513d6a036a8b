// What the names of MPI libraries mean.
#pragma once

#include <cstdint>
#include <string_view>

namespace baton::audit {

enum class Library : std::uint8_t {
  kUnrelated,
  kStandard,
  kMpich,
  kUnversioned,    // libmpi.so, which every vendor has
  kMpichBindings,  // for Fortran or C++. Compiler wrappers link them whether or not they are used
  kOpenMpi,
  kOtherMpi,
};

// `name` is as given to the loader, with or without a folder.
Library classify(std::string_view name);

// Whether a symbol is one of MPI's Fortran or C++ bindings.
bool is_binding(std::string_view symbol);

}  // namespace baton::audit
