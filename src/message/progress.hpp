#pragma once

#include <atomic>
#include <cstdint>

#include "os/counted.hpp"

namespace baton::message {

// Who is making progress.
enum class Effort : std::uint8_t {
  kTest,    // a caller that is about to return to its program: it leaves to a waiting peer what that peer can do
  kWait,    // a caller with nothing better to do
  kHelper,  // the helper thread, which must not call the program's code
};

// What came of it. The greater of two describes both.
enum class Step : std::uint8_t {
  kIdle,        // nothing to do until a peer rings
  kPolling,     // nothing to do yet, but nobody will ring when there is
  kProgressed,  // something happened
  kFinished,    // a Task's last word
};

// Work of a higher layer that goes on whenever the engine makes progress.
class Task : public os::Counted {
 public:
  // Called with no engine lock held, by one thread at a time, and never re-entered. It may start and release requests,
  // but may neither wait nor throw.
  virtual Step advance(Effort effort) = 0;

 private:
  friend class Tasks;
  std::atomic<bool> running_{false};
};

}  // namespace baton::message
