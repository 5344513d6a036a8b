#pragma once

#include <poll.h>

#include <functional>
#include <limits>
#include <vector>

#include "os/clock.hpp"

namespace baton::launch {

inline constexpr os::Nanoseconds kNever = std::numeric_limits<os::Nanoseconds>::max();

// One round of the event loop: everyone says what they wait for, and then wait() is called once. A handler may run
// after an earlier one has used up its event, so it must not block.
class Poller {
 public:
  using Handler = std::function<void()>;

  void when_readable(int descriptor, Handler handler) { watch(descriptor, POLLIN, std::move(handler)); }
  void when_writable(int descriptor, Handler handler) { watch(descriptor, POLLOUT, std::move(handler)); }
  void wake_at(os::Nanoseconds time) { deadline_ = std::min(deadline_, time); }

  // Sleeps until something is ready or due, and calls the handlers of what is ready.
  void wait();

 private:
  void watch(int descriptor, short events, Handler handler);

  std::vector<pollfd> watched_;
  std::vector<Handler> handlers_;
  os::Nanoseconds deadline_ = kNever;
};

}  // namespace baton::launch
