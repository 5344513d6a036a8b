// Ranks that are not their whole process, as those of NCCL's and PyTorch's groups are not. A trace shows each as a
// process of its own. A library that has these does not call start(), and records only while a thread is Acting.
#pragma once

#include <mutex>
#include <string_view>
#include <vector>

#include "trace/recorder.hpp"

namespace baton::trace {

struct Link;
class Writer;

class Participant {
 public:
  // Null unless BATON_TRACE asks for a trace. It lasts until the process ends, and the trace with it.
  static Participant* join(const Identity& identity);

 private:
  friend class Acting;
  explicit Participant(Link& link) : link_(link) {}

  Link& link_;
  std::mutex mutex_;
  std::vector<Writer*> spare_;  // so they number no more than the threads that act at once
};

// What stands for a line of a Python file wherever a call's site is asked for.
const void* site_in_script(std::string_view file, int line);

// For its lifetime, what this thread records is that participant's. It does nothing for null, or inside another.
class Acting {
 public:
  enum Role : bool { kInCalls, kInBackground };

  Acting(Participant* participant, Role role) {
    if (participant != nullptr && on()) begin(*participant, role);
  }
  Acting(const Acting&) = delete;
  Acting& operator=(const Acting&) = delete;
  ~Acting() {
    if (participant_ != nullptr) end();
  }

 private:
  void begin(Participant& participant, Role role);
  void end();

  Participant* participant_ = nullptr;
};

}  // namespace baton::trace
