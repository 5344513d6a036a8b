#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "bootstrap/exchange.hpp"
#include "os/descriptor.hpp"

namespace baton::trace {
class Participant;
}  // namespace baton::trace

namespace baton::bootstrap {

class Bulletin;
class Guardian;

// Consecutive ranks share a fake node.
constexpr int fake_node_of(int rank, int size, int nodes) {
  return static_cast<int>(std::int64_t{rank} * nodes / size);
}

// The processes that one launch started, as one of them sees them.
struct Job {
  struct Node {
    int ranks = 0;
    int cores = 0;
  };

  std::uint64_t id = 0;  // random, and the same for every member
  int rank = 0;
  int size = 1;
  int application = 0;     // which of the launch's programs this is
  int nodes = 1;           // numbered in the order of their first ranks
  bool fake_nodes = true;  // every member is on this machine, and the nodes, if several, are a pretence
  bool apart = false;      // there are several nodes, and each has a segment of its own
  int cores = 1;           // how many the members on this machine may keep busy, by affinity and cgroup quota
  pid_t launcher = 0;      // Baton's own, which is an ancestor of every member, or 0
  os::Descriptor segment;  // a memfd, empty when the first member gets it; close-on-exec

  // Both are empty if the nodes are fake.
  std::vector<int> node_by_rank{};
  std::vector<Node> real_nodes{};

  std::shared_ptr<Exchange> exchange{};
  std::shared_ptr<Bulletin> bulletin{};  // null in a job that join() did not make
  // Both outlive the engine, and are null in a job that a launcher started.
  Guardian* guardian = nullptr;
  trace::Participant* participant = nullptr;

  [[nodiscard]] int node_of(int member) const {
    return fake_nodes ? fake_node_of(member, size, nodes) : node_by_rank[member];
  }
  // How many members share `cores`.
  [[nodiscard]] int ranks_on_machine() const { return fake_nodes ? size : real_nodes[node_of(rank)].ranks; }
  // Whether any machine has more members than cores. All members agree on it.
  [[nodiscard]] bool crowded_anywhere() const;
};

enum class FakeNodes : bool { kShareMemory, kApart };

// Joins the job that started this process; a process started alone is a job of one. Under Baton's own launcher it does
// not wait for the other members. Throws if it was started by a launcher that Baton cannot talk to.
Job join(FakeNodes fake_nodes = FakeNodes::kShareMemory);

// Where the members on this machine outnumber its cores, moves the calling thread to its share of them.
void spread_if_crowded(const Job& job);
// For a thread that communicates while the program computes, where no core is spare for it. Two such threads that wait
// for each other on one core take turns at every step, so this binds the caller to its member's share of the cores.
void keep_apart_from_peers(const Job& job);
// For members that no launcher has bound, before they communicate. The kernel may wake one on another's core, and is
// slow to part two that take turns there. If the caller is on such a core, this moves it to one that no member
// is on. Otherwise it costs a few nanoseconds.
void step_off_shared_core(const Job& job);

// Tells the launcher that this process may now exit without harming the others.
void leave(const Job& job);
// Takes that back.
void come_back(const Job& job);
// Call after leave() if the process is unlikely to come back. It ends the talk with a launcher other than Baton's,
// which otherwise lasts until exit().
void say_goodbye();

// Whether the caller has already told the user why.
enum class Explained : bool { kNo, kYes };

// Ends every process of the job, on every node, and makes `code` the launcher's exit status. Also valid before join().
[[noreturn]] void abort_job(int code, Explained explained = Explained::kNo);

}  // namespace baton::bootstrap
