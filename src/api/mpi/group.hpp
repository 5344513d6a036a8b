#pragma once

#include "api/mpi/handle.hpp"
#include "communicator/group.hpp"

namespace baton::mpi {

class Group final : public os::Counted {
 public:
  static constexpr HandleKind kKind = HandleKind::kGroup;
  using Handle = MPI_Group;

  explicit Group(communicator::GroupRef members) : members_(std::move(members)) {}

  [[nodiscard]] const communicator::Group& members() const { return *members_; }

 private:
  communicator::GroupRef members_;
};

// MPI_GROUP_EMPTY if it has no members.
MPI_Group publish_group(const communicator::Group& members);

// Makes MPI_GROUP_EMPTY valid.
void define_empty_group();

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int comparison_of(communicator::Likeness likeness);

}  // namespace baton::mpi
