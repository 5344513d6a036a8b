#pragma once

#include "api/mpi/attributes.hpp"
#include "api/mpi/handle.hpp"
#include "datatype/buffer.hpp"

namespace baton::mpi {

class Datatype : public os::Counted {
 public:
  static constexpr HandleKind kKind = HandleKind::kDatatype;
  using Handle = MPI_Datatype;

  [[nodiscard]] bool committed() const;
  [[nodiscard]] datatype::Buffer buffer(const void* address, MPI_Count count) const;

  Attributes attributes;
};

}  // namespace baton::mpi
