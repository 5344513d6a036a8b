#pragma once

#include <vector>

#include "message/progress.hpp"
#include "os/lock.hpp"
#include "os/relaxed.hpp"

namespace baton::message {

// The Tasks that have not finished, advanced in the order in which they came. Call outside any Section.
class Tasks {
 public:
  [[nodiscard]] bool empty() const { return !any_; }
  void add(os::Ref<Task> task);
  Step advance(Effort effort);

 private:
  os::Ref<Task> at(std::size_t position);
  void remove(const Task& task);

  os::Relaxed<bool> any_;
  os::Lock lock_;
  std::vector<os::Ref<Task>> tasks_;
};

}  // namespace baton::message
