// Sessions and process sets. All sessions share the process's one engine.
#include <array>

#include "api/mpi/arguments.hpp"
#include "api/mpi/environment.hpp"
#include "api/mpi/errhandler.hpp"
#include "api/mpi/group.hpp"
#include "api/mpi/runtime.hpp"
#include "message/engine.hpp"
#include "os/text.hpp"

namespace baton::mpi {
namespace {

constexpr std::array<std::string_view, 2> kProcessSets = {"mpi://WORLD", "mpi://SELF"};

bool same_but_for_case(std::string_view typed, std::string_view name) {
  return os::lower_case(os::trim(typed)) == os::lower_case(name);
}

communicator::GroupRef members_of(std::string_view set) {
  if (same_but_for_case(set, kProcessSets[0])) return os::make_ref<communicator::Group>(0, 1, engine().job().size);
  if (same_but_for_case(set, kProcessSets[1])) return os::make_ref<communicator::Group>(engine().self(), 1, 1);
  reject(MPI_ERR_ARG, "pset_name is '{}', but must be {} or {}", set, kProcessSets[0], kProcessSets[1]);
}

int thread_level_in(const Info* info) {
  const auto wanted = info != nullptr ? info->get("thread_level") : std::nullopt;
  if (!wanted) return MPI_THREAD_MULTIPLE;
  for (const int level : {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE}) {
    if (same_but_for_case(*wanted, name_of_thread_level(level))) return level;
  }
  reject(MPI_ERR_INFO_VALUE, "thread_level is '{}', which is not one of MPI_THREAD_*", *wanted);
}

void session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session& handle) {
  define_errhandlers();
  const auto session = os::make_ref<Session>();
  if (auto* given = resolve_optional<Errhandler>(errhandler, "errhandler")) {
    check_suits(*given, HandleKind::kSession);
    session->set_errhandler(os::Ref(given));
  }
  try {
    session->thread_level = thread_level_in(resolve_optional<Info>(info, "info"));
    begin_use();
    if (session->thread_level == MPI_THREAD_MULTIPLE) engine().expect_threads();
  } catch (const std::exception& error) {
    reject_on(session.get(), current_error_class(), "{}", error.what());
  }
  handle = handles<Session>.add(session);
}

void session_finalize(MPI_Session& handle) {
  resolve<Session>(handle, "session").send_buffer.flush();
  handles<Session>.remove(std::exchange(handle, MPI_SESSION_NULL));
  end_use();
}

void session_get_info(const Session& session, MPI_Info& info) {
  info = publish_info(
      {{"thread_level", name_of_thread_level(session.thread_level)}, {"mpi_memory_alloc_kinds", kMemoryKinds}});
}

void count_sets(const Session& /*session*/, const Info* /*info*/, int& count) { count = kProcessSets.size(); }

void name_set(const Session& /*session*/, const Info* /*info*/, int n, int& length, char* name) {
  if (n >= std::ssize(kProcessSets)) reject(MPI_ERR_ARG, "n is {}, but there are {} sets", n, kProcessSets.size());
  if (check_length(length, "pset_len") != 0) copy_string(kProcessSets[n], check_pointer(name, "pset_name"), length);
  length = static_cast<int>(kProcessSets[n].size()) + 1;
}

void describe_set(const Session& /*session*/, std::string_view set, MPI_Info& info) {
  info = publish_info({{"mpi_size", std::to_string(members_of(set)->size())}});
}

void group_from_set(Session& session, std::string_view set, MPI_Group& group) {
  group = MPI_GROUP_NULL;  // for a set that does not exist
  group = publish_group(*members_of(set), &session);
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/sessions.inc"
