#pragma once

#include <sys/types.h>

#include <cstdint>

#include "os/descriptor.hpp"

namespace baton::bootstrap {

// A group of processes on this machine, as one of them sees it.
struct Job {
  std::uint64_t id = 0;  // random, and the same for every member
  int rank = 0;
  int size = 1;
  int application = 0;     // which of the launch's programs this is
  int nodes = 1;           // how many nodes the machine pretends to be; see node_of()
  int cores = 1;           // how many the whole job may keep busy, by affinity and cgroup quota
  pid_t launcher = 0;      // an ancestor of every member, or 0
  os::Descriptor segment;  // a memfd common to the members, empty when the first one gets it; close-on-exec

  // Consecutive ranks share a node.
  [[nodiscard]] int node_of(int member) const { return static_cast<int>(std::int64_t{member} * nodes / size); }
};

// Joins the job that started this process, without waiting for its other members; a process started alone is a job
// of one. Throws if it was started by a launcher that Baton cannot talk to.
Job join();

// Tells the launcher that this process may now exit without harming the others.
void leave();
// Takes that back.
void come_back();

// Ends every process of the job, and makes `code` the launcher's exit status. Also valid before join().
[[noreturn]] void abort_job(int code);

}  // namespace baton::bootstrap
