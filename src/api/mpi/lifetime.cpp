// MPI_Init, MPI_Finalize and MPI_Abort.
#include <pthread.h>

#include <cstdio>
#include <mutex>
#include <new>

#include "api/mpi/arguments.hpp"
#include "api/mpi/environment.hpp"
#include "api/mpi/errhandler.hpp"
#include "api/mpi/group.hpp"
#include "api/mpi/op.hpp"
#include "api/mpi/processes.hpp"
#include "api/mpi/runtime.hpp"
#include "api/mpi/tracing.hpp"
#include "bootstrap/job.hpp"
#include "collective/collective.hpp"
#include "communicator/attach/spawn.hpp"
#include "message/engine.hpp"
#include "os/settings.hpp"

namespace baton::mpi {

alignas(message::Engine) std::byte engine_storage[sizeof(message::Engine)];

namespace {

os::Setting print_counters("BATON_COUNTERS", os::Setting::Type::kSwitch, "off",
                           "Each rank prints its counters that are not zero in MPI_Finalize.");

constinit std::mutex users_mutex;
int users = 0;

constinit std::atomic<Phase> world_phase{Phase::kBeforeInit};
int thread_level = MPI_THREAD_MULTIPLE;  // until MPI_Init, that of sessions
pthread_t main_thread;
// Never destroyed, so that MPI_Finalize takes no longer than it must.
Comm* world = nullptr;
Comm* self = nullptr;

// Starts what does not depend on MPI_COMM_WORLD, once in the life of the process.
void start_engine() {
  [[maybe_unused]] static const bool started = [] {
    load_settings_once();
    bootstrap::Job job = bootstrap::join(message::fake_nodes_wanted());
    world_rank = job.rank;
    new (engine_storage) message::Engine(std::move(job));
    define_errhandlers();
    define_empty_group();
    define_datatypes();
    define_ops();
    start_tracing();
    return true;
  }();
}

void leave_job() {
  void* address = nullptr;
  std::size_t size = 0;
  process_buffer().detach(address, size);
  engine().drain();
  part_from_other_jobs();
  if (print_counters.on()) {
    std::string text;
    for (const os::Counter* counter : os::counters()) {
      if (counter->value() != 0)
        text += fmt::format("baton: rank {}: {} {}\n", world_rank, counter->name, counter->value());
    }
    std::fputs(text.c_str(), stderr);
  }
  bootstrap::leave(engine().job());
}

Comm* define_comm(MPI_Comm handle, const char* name, message::Context context, message::PeerId first, int size) {
  const auto group = os::make_ref<communicator::Group>(first, 1, size);
  auto* comm = new Comm({engine(), context, group, group->rank_of(engine().self())});
  comm->name = name;
  handles<Comm>.define(handle, *comm);
  return comm;
}

void define_info_env(int argc, char** argv) {
  auto* info = new Info(describe_launch(argc, argv));
  info->set("maxprocs", std::to_string(engine().job().size));
  info->set("thread_level", name_of_thread_level(thread_level));
  info->set("mpi_initial_errhandler", "mpi_errors_are_fatal");
  handles<Info>.define(MPI_INFO_ENV, *info);
}

void init_thread(const int* argc, char*** argv, int required, int& provided) {
  if (world_phase != Phase::kBeforeInit) reject(MPI_ERR_OTHER, "MPI_Init has already been called");
  begin_use();
  provided = thread_level = thread_level_for(required);
  if (thread_level == MPI_THREAD_MULTIPLE) engine().expect_threads();
  main_thread = pthread_self();
  world = define_comm(MPI_COMM_WORLD, "MPI_COMM_WORLD", communicator::kWorldContext, 0, engine().job().size);
  self = define_comm(MPI_COMM_SELF, "MPI_COMM_SELF", communicator::kSelfContext, engine().self(), 1);
  define_info_env(argc != nullptr ? *argc : 0, argv != nullptr ? *argv : nullptr);
  meet_parent(*world);
  world_phase = Phase::kRunning;
}

void init(const int* argc, char*** argv) {
  int provided = 0;
  init_thread(argc, argv, MPI_THREAD_SINGLE, provided);
}

void finalize() {
  require_world();
  self->attributes.clear(MPI_COMM_SELF);
  world->attributes.clear(MPI_COMM_WORLD);
  collective::barrier(world->team(), "MPI_Finalize");
  world->audit();
  end_use();
  handles<Comm>.undefine(MPI_COMM_WORLD);
  handles<Comm>.undefine(MPI_COMM_SELF);
  world_phase = Phase::kFinalized;
  // A session that opens later may need the address of a peer on another node.
  if (phase == Phase::kFinalized && !engine().job().apart) bootstrap::say_goodbye();
}

void initialized(int& flag) { flag = world_phase != Phase::kBeforeInit ? 1 : 0; }
void finalized(int& flag) { flag = world_phase == Phase::kFinalized ? 1 : 0; }

void query_thread(int& provided) {
  require_running();
  provided = thread_level;
}

void is_thread_main(int& flag) {
  require_world();
  flag = pthread_equal(main_thread, pthread_self()) != 0 ? 1 : 0;
}

void abort(MPI_Comm /*comm*/, int code) { abort_job(code); }

void require_phase(Phase now) {
  if (now == Phase::kRunning) return;
  reject(MPI_ERR_OTHER, "{}",
         world_phase == Phase::kFinalized ? "MPI_Finalize has already been called" : "MPI_Init has not been called");
}

}  // namespace

void load_settings_once() { [[maybe_unused]] static const bool loaded = (os::load_settings(), true); }

void begin_use() {
  const std::lock_guard lock(users_mutex);
  start_engine();
  if (phase == Phase::kFinalized) {
    bootstrap::come_back(engine().job());
    engine().come_back();
  }
  communicator::outlive_spawned_jobs(false);
  ++users;
  phase = Phase::kRunning;
}

void end_use() {
  const std::lock_guard lock(users_mutex);
  if (--users != 0) return;
  leave_job();
  communicator::outlive_spawned_jobs(true);
  phase = Phase::kFinalized;
}

void require_running() { require_phase(phase.load(std::memory_order_acquire)); }
void require_world() { require_phase(world_phase); }

const char* name_of_thread_level(int level) {
  if (level == MPI_THREAD_SINGLE) return "MPI_THREAD_SINGLE";
  if (level == MPI_THREAD_FUNNELED) return "MPI_THREAD_FUNNELED";
  return level == MPI_THREAD_SERIALIZED ? "MPI_THREAD_SERIALIZED" : "MPI_THREAD_MULTIPLE";
}

int thread_level_for(int required) {
  for (const int level : {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED}) {
    if (required <= level) return level;
  }
  return MPI_THREAD_MULTIPLE;
}

}  // namespace baton::mpi

#include "bindings/lifetime.inc"
