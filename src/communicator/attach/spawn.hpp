// Starting further jobs. Each gets a launcher of its own, which is a child of the calling process: it supervises the
// new ranks as it does any others, and ends them if that process dies.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "communicator/attach/port.hpp"
#include "communicator/attach/tie.hpp"

namespace baton::communicator {

struct Command {
  std::vector<std::string> words;  // the first names the program
  int ranks = 1;
  // Each of these may be empty.
  std::string directory;
  std::string search_path;
  std::string hosts;
};

// The way to the leader of another group.
struct Contact {
  Link link;
  os::Ref<Tie> tie;
};

// Returns once the new job's rank 0 has called call_parent(). Throws if the job ends first.
Contact spawn(message::Engine& engine, const std::vector<Command>& commands);

bool was_spawned(const message::Engine& engine);
Contact call_parent(message::Engine& engine);

// Whether this process, when it exits, first waits for the jobs that it spawned. If its own code is 0, it then exits
// with the status of the first of them that failed.
void outlive_spawned_jobs(bool outlive);

}  // namespace baton::communicator
