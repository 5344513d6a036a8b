#include "bootstrap/job.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio_ext.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "bootstrap/bulletin.hpp"
#include "bootstrap/foreign.hpp"
#include "bootstrap/managed.hpp"
#include "bootstrap/protocol.hpp"
#include "os/cores.hpp"
#include "os/error.hpp"
#include "os/local_socket.hpp"

namespace baton::bootstrap {
namespace {

// Open until the process ends, exit handlers included: the launcher takes its closing for our death.
os::Descriptor& lifeline() {
  static auto& socket = *new os::Descriptor;
  return socket;
}

// Set once this process is known not to be a rank of a launcher's job.
std::atomic<bool> alone{false};

struct Launcher {
  os::Descriptor connection;
  pid_t pid = 0;
  int rank = 0;  // ours
};

std::optional<Launcher> call_launcher() {
  const char* name = std::getenv(kJobVariable);
  if (alone || name == nullptr || has_foreign_launcher()) return std::nullopt;
  const std::optional<int> rank = number_in_variable(kRankVariable);
  if (!rank) fail(Cause::kArgument, "{} is set, but {} is not a rank", kJobVariable, kRankVariable);

  os::Descriptor connection = os::connect_to(name);
  if (!connection) {
    fail(Cause::kPeerFailed, "cannot reach the launcher of {}={}: it has ended, or is in another network namespace",
         kJobVariable, name);
  }
  const ucred peer = os::peer_of(connection);
  if (peer.uid != geteuid()) {
    fail(Cause::kUnsupported, "the launcher runs as user {}, but this process as user {}", peer.uid, geteuid());
  }
  return Launcher{std::move(connection), peer.pid, *rank};
}

void notify(const os::Descriptor& socket, const Notice& notice) { os::send_packet(socket, bytes_of(notice)); }

// Fails only if the program has closed the lifeline, and then the launcher has already drawn its conclusion.
void notify_if_member(const Notice& notice) noexcept {
  if (lifeline()) send(lifeline().get(), &notice, sizeof notice, MSG_NOSIGNAL);
}

// A wrapper, such as `program | tee log`, may hide the code.
void announce_exit(int code, void* /*unused*/) { notify_if_member({.kind = Notice::Kind::kExit, .code = code}); }

// Has the kernel kill this process when the other end closes, whatever stands between it and the launcher.
void hold_lifeline(os::Descriptor socket) {
  if (fcntl(socket.get(), F_SETOWN, getpid()) != 0 || fcntl(socket.get(), F_SETSIG, SIGKILL) != 0 ||
      fcntl(socket.get(), F_SETFL, O_ASYNC) != 0) {
    fail_with_errno("cannot tie this process to its launcher");
  }
  if (os::receive_packet(socket, {}, os::Blocking::kNo).state == os::Received::State::kClosed) {
    fail(Cause::kPeerFailed, "the launcher has ended");
  }
  lifeline() = std::move(socket);
  pthread_atfork(nullptr, nullptr, [] {
    lifeline() = {};
    alone = true;
  });
  on_exit(announce_exit, nullptr);
}

// The launcher's pipe would make stdio hold lines back, and lose them when the job is killed.
void print_by_lines() {
  struct stat output {};
  const bool unbuffered = __fbufsize(stdout) == 1;
  if (unbuffered || fstat(STDOUT_FILENO, &output) != 0 || !S_ISFIFO(output.st_mode)) return;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::fflush(stdout);
}

Job with_bulletin(Job job, os::Descriptor file) {
  job.bulletin = std::make_shared<Bulletin>(std::move(file));
  job.bulletin->enter_as(job.rank);
  job.exchange = job.bulletin;
  return job;
}

Job job_of_one() {
  alone = true;
  const std::uint64_t id = make_job_id();
  return with_bulletin({.id = id, .cores = os::usable_cores(), .segment = make_segment()}, Bulletin::make_file(id, 1));
}

int place_on_machine(const Job& job) {
  if (job.fake_nodes) return job.rank;
  return static_cast<int>(
      std::count(job.node_by_rank.begin(), job.node_by_rank.begin() + job.rank, job.node_of(job.rank)));
}

Job find_job(FakeNodes fake_nodes) {
  const std::optional<Launcher> launcher = call_launcher();
  if (!launcher) {
    std::optional<Job> job = alone ? std::nullopt : join_managed_job();
    if (!job) return job_of_one();
    print_by_lines();
    return std::move(*job);
  }

  const bool apart = fake_nodes == FakeNodes::kApart;
  notify(launcher->connection, {.kind = Notice::Kind::kJoin, .rank = launcher->rank, .code = apart ? 1 : 0});
  Welcome welcome;
  os::Received reply = os::receive_packet(launcher->connection, bytes_of(welcome), os::Blocking::kYes);
  if (reply.state != os::Received::State::kPacket) {
    fail(Cause::kPeerFailed, "the launcher has ended, or its job has no rank {}", launcher->rank);
  }
  if (welcome.version != kProtocolVersion) {
    fail(Cause::kUnsupported, "the launcher belongs to another version of Baton than this library ({})", BATON_VERSION);
  }
  if (welcome.size == 0) return job_of_one();
  if (reply.attached.size() != 3) fail(Cause::kSystem, "cannot receive the job's shared memory: too many open files");

  hold_lifeline(std::move(reply.attached[2]));
  prctl(PR_SET_PTRACER, launcher->pid);  // lets the other ranks attach under Yama, and fails harmlessly without it
  print_by_lines();
  return with_bulletin({.id = welcome.id,
                        .rank = launcher->rank,
                        .size = welcome.size,
                        .application = welcome.application,
                        .nodes = welcome.nodes,
                        .apart = apart && welcome.nodes > 1,
                        .cores = welcome.cores,
                        .launcher = launcher->pid,
                        .segment = std::move(reply.attached[0])},
                       std::move(reply.attached[1]));
}

}  // namespace

bool Job::crowded_anywhere() const {
  if (fake_nodes) return size > cores;
  return std::ranges::any_of(real_nodes, [](const Node& node) { return node.ranks > node.cores; });
}

Job join(FakeNodes fake_nodes) {
  Job job = find_job(fake_nodes);
  spread_if_crowded(job);
  return job;
}

void spread_if_crowded(const Job& job) {
  if (job.ranks_on_machine() > job.cores) os::move_to_share(place_on_machine(job), job.ranks_on_machine());
}

void keep_apart_from_peers(const Job& job) {
  const bool all_share_them = std::ssize(os::allowed_processors()) == job.cores;
  if (all_share_them && job.cores < 2 * job.ranks_on_machine()) {
    os::bind_to_share(place_on_machine(job), job.ranks_on_machine());
  }
}

void step_off_shared_core(const Job& job) {
  if (job.ranks_on_machine() > job.cores) return;
  Sheet& own = job.bulletin->own_sheet();
  const auto announce = [&](int processor) {
    own.core = processor + 1;
    ++job.bulletin->moves();
  };
  const int core = sched_getcpu();
  if (own.core != core + 1) announce(core);
  const std::uint32_t moves = job.bulletin->moves();
  if (own.moves_seen == moves) return;
  own.moves_seen = moves;

  std::vector<int> taken;
  for (int rank = 0; rank < job.size; ++rank) {
    if (rank != job.rank && job.node_of(rank) == job.node_of(job.rank)) {
      taken.push_back(job.bulletin->sheet(rank).core - 1);
    }
  }
  const auto is_taken = [&](int processor) { return std::ranges::count(taken, processor) != 0; };
  if (!is_taken(core)) return;
  const std::vector<int> allowed = os::allowed_processors();
  const auto free = std::ranges::find_if_not(allowed, is_taken);
  if (free == allowed.end()) return;
  announce(*free);
  os::move_to_share(static_cast<int>(free - allowed.begin()), static_cast<int>(allowed.size()));
}

void leave(const Job& job) {
  job.bulletin->own_sheet().presence = Presence::kLeft;
  notify_if_member({.kind = Notice::Kind::kLeave});
}

void come_back(const Job& job) {
  job.bulletin->own_sheet().presence = Presence::kInside;
  notify_if_member({.kind = Notice::Kind::kComeBack});
}

void say_goodbye() { say_goodbye_to_manager(); }

void abort_job(int code, Explained explained) {
  // Not every stream: another thread may hold stdin's lock for ever.
  std::fflush(stdout);
  std::fflush(stderr);
  abort_managed_job(code, explained);
  try {
    if (lifeline()) {
      const auto kind = explained == Explained::kYes ? Notice::Kind::kExplainedAbort : Notice::Kind::kAbort;
      notify(lifeline(), {.kind = kind, .code = code});
    } else if (const std::optional<Launcher> launcher = call_launcher()) {
      notify(launcher->connection, {.kind = Notice::Kind::kAbort, .rank = launcher->rank, .code = code});
      // Stay until the launcher has judged this. If it is a rank's child, the rank must still be there to show that.
      pollfd answer{launcher->connection.get(), POLLIN, 0};
      poll(&answer, 1, 5000);
    }
  } catch (const Error&) {
    // With no launcher to tell, the exit status has to say it.
  }
  _exit(exit_status_for(code));
}

}  // namespace baton::bootstrap
