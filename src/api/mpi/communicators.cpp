#include <array>
#include <climits>

#include "api/mpi/arguments.hpp"
#include "api/mpi/environment.hpp"
#include "api/mpi/errhandler.hpp"
#include "api/mpi/group.hpp"
#include "api/mpi/hardware.hpp"
#include "api/mpi/request.hpp"
#include "communicator/construction.hpp"
#include "os/text.hpp"

namespace baton::mpi {
namespace {

// Promises that the program may make. Matching is as fast without them, so they are only remembered.
constexpr std::array kAssertions = {"mpi_assert_no_any_tag", "mpi_assert_no_any_source", "mpi_assert_exact_length",
                                    "mpi_assert_allow_overtaking", "mpi_assert_strict_persistent_collective_ordering"};

void comm_get_info(const Comm& comm, MPI_Info& handle) {
  const auto info = os::make_ref<Info>(comm.hints.entries());
  for (const char* key : kAssertions) {
    if (!info->get(key) && std::string_view(key).size() < MPI_MAX_INFO_KEY) info->set(key, "false");
  }
  info->set("mpi_memory_alloc_kinds", kMemoryKinds);
  handle = handles<Info>.add(info);
}

void require_inter(const Comm& comm, const char* name) {
  if (!comm.inter()) reject(MPI_ERR_COMM, "{} is not an intercommunicator", name);
}

void require_intra(const Comm& comm, const char* name) {
  if (comm.inter()) reject(MPI_ERR_COMM, "{} is an intercommunicator", name);
}

const communicator::Group& check_subgroup(const Group& group, const Comm& comm) {
  for (int rank = 0; rank < group.members().size(); ++rank) {
    if (!comm.local().contains(group.members().peer(rank))) {
      reject(MPI_ERR_GROUP, "rank {} of group is not a member of comm", rank);
    }
  }
  return group.members();
}

void comm_rank(const Comm& comm, int& rank) { rank = comm.rank(); }
void comm_size(const Comm& comm, int& size) { size = comm.size(); }
void comm_group(const Comm& comm, MPI_Group& group) { group = publish_group(comm.local(), comm.session.get()); }
void comm_test_inter(const Comm& comm, int& flag) { flag = comm.inter() ? 1 : 0; }

void comm_remote_size(const Comm& comm, int& size) {
  require_inter(comm, "comm");
  size = comm.remote_size();
}

void comm_remote_group(const Comm& comm, MPI_Group& group) {
  require_inter(comm, "comm");
  group = publish_group(comm.remote(), comm.session.get());
}

void comm_compare(const Comm& left, const Comm& right, int& result) {
  result = comparison_of(std::max(communicator::compare(left.local(), right.local()),
                                  communicator::compare(left.remote(), right.remote())));
  if (result == MPI_IDENT && &left != &right) result = MPI_CONGRUENT;
}

void comm_set_name(Comm& comm, std::string_view name) {
  const os::Guard guard(object_lock);
  comm.name = object_name(name);
}

void comm_get_name(const Comm* comm, char* name, int& length) {
  const os::Guard guard(object_lock);
  length = copy_string(comm != nullptr ? std::string_view(comm->name) : "MPI_COMM_NULL", name, MPI_MAX_OBJECT_NAME);
}

// Gives a duplicate what it inherits. If a copy callback fails, the duplicate is freed again.
void fill_duplicate(MPI_Comm& handle, const Comm& parent, const Info* info) {
  Comm& copy = *handles<Comm>.find(handle);
  copy.topology = parent.topology;
  comm_set_info(copy, info);
  try {
    parent.attributes.copy_to(parent.handle, copy.attributes);
  } catch (...) {
    const MPI_Comm failed = std::exchange(handle, MPI_COMM_NULL);
    copy.attributes.clear(failed);
    handles<Comm>.remove(failed);
    throw;
  }
}

void comm_dup(Comm& parent, MPI_Comm& result) {
  result = publish(communicator::duplicate(parent, "MPI_Comm_dup"), parent);
  fill_duplicate(result, parent, nullptr);
}

void comm_dup_with_info(Comm& parent, const Info* info, MPI_Comm& result) {
  result = publish(communicator::duplicate(parent, "MPI_Comm_dup_with_info"), parent);
  fill_duplicate(result, parent, info);
}

class PendingDuplicate final : public Operation {
 public:
  PendingDuplicate(Comm& parent, Comm& copy)
      : Operation(&parent), plan_(communicator::plan_duplication(parent, copy, os::Ref(&copy), "MPI_Comm_idup")) {}

  message::Request* start() override { return plan_->start(); }
  void finish(MPI_Status* status) override {
    plan_->check();
    Operation::finish(status);
  }

 private:
  os::Ref<collective::Plan> plan_;
};

void comm_idup_with_info(Comm& parent, const Info* info, MPI_Comm& result, MPI_Request& request) {
  result = publish(communicator::unfinished_duplicate(parent), parent);
  const auto operation = os::make_ref<PendingDuplicate>(parent, *handles<Comm>.find(result));
  request = nonblocking(operation);
  fill_duplicate(result, parent, info);
}

void comm_idup(Comm& parent, MPI_Comm& result, MPI_Request& request) {
  comm_idup_with_info(parent, nullptr, result, request);
}

void comm_split(Comm& parent, int color, int key, MPI_Comm& result) {
  if (color < 0 && color != MPI_UNDEFINED) reject(MPI_ERR_ARG, "color is {}, but must not be negative", color);
  result = publish(communicator::split(parent, color, key, "MPI_Comm_split"), parent);
}

void comm_split_type(Comm& parent, int type, int key, Info* info, MPI_Comm& result) {
  const Placement placement = choose_placement(parent, type, info);
  result = publish(communicator::split(parent, placement.color, key, "MPI_Comm_split_type"), parent);
  if (Comm* comm = handles<Comm>.find(result)) {
    comm_set_info(*comm, info);
    if (!placement.resource.empty()) comm->hints.set(kResourceKey, placement.resource);
  }
}

void comm_create(Comm& parent, const Group& group, MPI_Comm& result) {
  result = publish(communicator::create(parent, check_subgroup(group, parent), "MPI_Comm_create"), parent);
}

void comm_create_group(const Comm& parent, const Group& group, int tag, MPI_Comm& result) {
  require_intra(parent, "comm");
  result = publish(communicator::create_among(engine(), parent.context(), check_subgroup(group, parent), tag), parent);
}

void intercomm_create(Comm& local, int leader, MPI_Comm peer, int remote_leader, int tag, MPI_Comm& result) {
  require_intra(local, "local_comm");
  if (!is_remote_rank(leader, local)) reject_rank(MPI_ERR_RANK, leader, local, "local_leader");
  communicator::Bridge bridge;
  if (local.rank() == leader) {
    const auto& comm = resolve<Comm>(peer, "peer_comm");
    if (!is_remote_rank(remote_leader, comm)) reject_rank(MPI_ERR_RANK, remote_leader, comm, "remote_leader");
    bridge = {comm.context(), comm.peer(remote_leader), check_tag(tag, "tag")};
  }
  result = publish(communicator::connect(local, leader, bridge, "MPI_Intercomm_create"), local);
}

// Strings that hash alike can be confused only by two threads that use them at once, with the same processes.
int tag_of(std::string_view text) { return static_cast<int>(std::hash<std::string_view>()(text) & INT_MAX); }

MPI_Comm publish_parentless(std::optional<communicator::Communicator> communicator, const Group& group,
                            const Info* info, Errhandler& errhandler) {
  check_suits(errhandler, HandleKind::kComm);
  if (!communicator) return MPI_COMM_NULL;
  const auto comm = os::make_ref<Comm>(std::move(*communicator));
  comm->set_errhandler(os::Ref(&errhandler));
  comm->session = os::Ref(group.session());
  comm_set_info(*comm, info);
  return handles<Comm>.add(comm);
}

std::optional<communicator::Communicator> create_parentless(const Group& group, std::string_view tag) {
  return communicator::create_among(engine(), communicator::kNoParentContext, group.members(), tag_of(tag));
}

void comm_create_from_group(const Group& group, std::string_view tag, const Info* info, Errhandler& errhandler,
                            MPI_Comm& result) {
  result = publish_parentless(create_parentless(group, tag), group, info, errhandler);
}

communicator::PeerId check_leader(const Group& group, int rank, const char* name) {
  const int size = group.members().size();
  if (rank < 0 || rank >= size) reject(MPI_ERR_RANK, "{} is {}, but its group has {} members", name, rank, size);
  return group.members().peer(rank);
}

void intercomm_create_from_groups(const Group& local_group, int leader, MPI_Group remote_group, int remote_leader,
                                  std::string_view tag, const Info* info, Errhandler& errhandler, MPI_Comm& result) {
  result = MPI_COMM_NULL;
  if (local_group.members().size() == 0 || remote_group == MPI_GROUP_EMPTY) return;
  communicator::Bridge bridge{.parent = communicator::kNoParentContext, .tag = tag_of(tag)};
  if (check_leader(local_group, leader, "local_leader") == engine().self()) {
    bridge.remote_leader = check_leader(resolve<Group>(remote_group, "remote_group"), remote_leader, "remote_leader");
  }
  auto local = create_parentless(local_group, tag);
  if (!local) reject(MPI_ERR_GROUP, "this process is not a member of local_group");
  result = publish_parentless(communicator::connect(*local, leader, bridge, "MPI_Intercomm_create"), local_group, info,
                              errhandler);
}

void intercomm_merge(Comm& parent, bool high, MPI_Comm& result) {
  require_inter(parent, "intercomm");
  result = publish(communicator::merge(parent, high, "MPI_Intercomm_merge"), parent);
}

}  // namespace

void comm_set_info(Comm& comm, const Info* info) {
  if (info == nullptr) return;
  for (const char* key : kAssertions) {
    const std::string value = os::lower_case(os::trim(info->get(key).value_or("")));
    if (value == "true" || value == "false") comm.hints.set(key, value);
  }
}

MPI_Comm publish(std::optional<communicator::Communicator> communicator, const Comm& parent) {
  if (!communicator) return MPI_COMM_NULL;
  const auto comm = os::make_ref<Comm>(std::move(*communicator));
  comm->inherit_errhandler(parent);
  comm->session = parent.session;
  comm->ties = parent.ties;
  return handles<Comm>.add(comm);
}

Comm& resolve_freeable(MPI_Comm handle) {
  Comm& comm = resolve<Comm>(handle, "comm");
  if (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF) {
    reject(MPI_ERR_COMM, "comm is {}, which cannot be freed",
           handle == MPI_COMM_SELF ? "MPI_COMM_SELF" : "MPI_COMM_WORLD");
  }
  return comm;
}

void free_comm(MPI_Comm& handle) {
  const os::Ref comm(&resolve_freeable(handle));
  comm->attributes.clear(handle);
  handles<Comm>.remove(std::exchange(handle, MPI_COMM_NULL));
  try {
    comm->audit();
  } catch (const Error& error) {
    reject_on(comm.get(), error_class_of(error.cause()), "{}", error.what());
  }
}

}  // namespace baton::mpi

#include "bindings/communicators.inc"
