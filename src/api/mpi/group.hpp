#pragma once

#include "api/mpi/handle.hpp"
#include "api/mpi/session.hpp"
#include "communicator/group.hpp"

namespace baton::mpi {

class Group final : public os::Counted {
 public:
  static constexpr HandleKind kKind = HandleKind::kGroup;
  using Handle = MPI_Group;

  explicit Group(communicator::GroupRef members, Session* session = nullptr)
      : members_(std::move(members)), session_(session) {}

  [[nodiscard]] const communicator::Group& members() const { return *members_; }
  // Null in the world model.
  [[nodiscard]] Session* session() const { return session_.get(); }

 private:
  communicator::GroupRef members_;
  os::Ref<Session> session_;
};

// MPI_GROUP_EMPTY if it has no members.
MPI_Group publish_group(const communicator::Group& members, Session* session = nullptr);

// To the handler of its session.
template <>
[[gnu::cold]] int report<Group>(const char* call, MPI_Group handle);

// Makes MPI_GROUP_EMPTY valid.
void define_empty_group();

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int comparison_of(communicator::Likeness likeness);

}  // namespace baton::mpi
