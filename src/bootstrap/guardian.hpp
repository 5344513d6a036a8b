#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "bootstrap/bulletin.hpp"

namespace baton::bootstrap {

// Answers for a job that has no launcher to end it. Its faults become errors of the calls that wait.
class Guardian {
 public:
  Guardian() = default;
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  virtual ~Guardian() = default;

  // A sleeping thread calls this before each look for work, with no lock held. It throws to end the wait.
  virtual void attend(const std::function<WaitReport()>& describe_wait) = 0;
  // What the program called, to bring this thread here.
  [[nodiscard]] virtual std::string_view current_call() const = 0;
  // The network has lost a peer. Any thread may call it.
  virtual void report_loss(const std::string& reason) = 0;
};

}  // namespace baton::bootstrap
