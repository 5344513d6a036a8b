#include <vector>

#include "api/mpi/arguments.hpp"
#include "api/mpi/group.hpp"
#include "api/mpi/runtime.hpp"
#include "message/engine.hpp"

namespace baton::mpi {
namespace {

using Range = int[3];  // first, last and stride

int rank_or_undefined(const Group& group, communicator::PeerId peer) {
  const int rank = group.members().rank_of(peer);
  return rank == communicator::kNoRank ? MPI_UNDEFINED : rank;
}

void check_rank(const Group& group, std::int64_t rank, const char* array, std::size_t position) {
  const int size = group.members().size();
  if (rank < 0 || rank >= size) {
    reject(MPI_ERR_RANK, "{}[{}] names rank {}, but the group has {} members", array, position, rank, size);
  }
}

// Collects ranks of a group that must be distinct.
class Selection {
 public:
  Selection(const Group& group, std::span<const int> ranks) : Selection(group) {
    for (std::size_t i = 0; i < ranks.size(); ++i) add(ranks[i], MPI_ERR_RANK, "ranks", i);
  }

  Selection(const Group& group, std::span<Range> ranges) : Selection(group) {
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      const auto [first, last, stride] = ranges[i];
      if (stride == 0 || (stride > 0 ? first > last : first < last)) {
        reject(MPI_ERR_ARG, "ranges[{}] cannot go from {} to {} in steps of {}", i, first, last, stride);
      }
      for (std::int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
        add(rank, MPI_ERR_ARG, "ranges", i);
      }
    }
  }

  [[nodiscard]] std::span<const int> ranks() const { return ranks_; }

 private:
  explicit Selection(const Group& group) : group_(group), seen_(group.members().size()) {}

  void add(std::int64_t rank, int error_class, const char* array, std::size_t position) {
    check_rank(group_, rank, array, position);
    if (seen_[rank]) reject(error_class, "{}[{}] names rank {} a second time", array, position, rank);
    seen_[rank] = true;
    ranks_.push_back(static_cast<int>(rank));
  }

  const Group& group_;
  std::vector<bool> seen_;
  std::vector<int> ranks_;
};

template <auto kOperation>
void select(const Group& group, int /*n*/, auto list, MPI_Group& result) {
  result = publish_group(*kOperation(group.members(), Selection(group, list).ranks()), group.session());
}

template <auto kOperation>
void combine(const Group& left, const Group& right, MPI_Group& result) {
  result =
      publish_group(*kOperation(left.members(), right.members()), (left.session() != nullptr ? left : right).session());
}

void group_compare(const Group& left, const Group& right, int& result) {
  result = comparison_of(communicator::compare(left.members(), right.members()));
}

void group_free(MPI_Group& handle) {
  resolve<Group>(handle, "group");
  handles<Group>.remove(std::exchange(handle, MPI_GROUP_NULL));
}

void group_rank(const Group& group, int& rank) { rank = rank_or_undefined(group, engine().self()); }
void group_size(const Group& group, int& size) { size = group.members().size(); }

void translate_ranks(const Group& from, int /*n*/, std::span<const int> ranks, const Group& to, std::span<int> result) {
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] != MPI_PROC_NULL) check_rank(from, ranks[i], "ranks1", i);
    result[i] = ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL : rank_or_undefined(to, from.members().peer(ranks[i]));
  }
}

}  // namespace

template <>
int report<Group>(const char* call, MPI_Group handle) {
  const Group* group = handles<Group>.find(handle);
  return report(call, group != nullptr ? group->session() : nullptr);
}

MPI_Group publish_group(const communicator::Group& members, Session* session) {
  if (members.size() == 0) return MPI_GROUP_EMPTY;
  return handles<Group>.add(os::make_ref<Group>(communicator::GroupRef(&members), session));
}

void define_empty_group() {
  handles<Group>.define(MPI_GROUP_EMPTY, *new Group(os::make_ref<communicator::Group>(0, 1, 0)));
}

int comparison_of(communicator::Likeness likeness) {
  if (likeness == communicator::Likeness::kIdentical) return MPI_IDENT;
  return likeness == communicator::Likeness::kReordered ? MPI_SIMILAR : MPI_UNEQUAL;
}

}  // namespace baton::mpi

#include "bindings/groups.inc"
