#include "launch/poller.hpp"

#include <cerrno>

#include "os/error.hpp"

namespace baton::launch {

void Poller::watch(int descriptor, short events, Handler handler) {
  watched_.push_back({descriptor, events, 0});
  handlers_.push_back(std::move(handler));
}

void Poller::wait() {
  const os::Nanoseconds left = std::max<os::Nanoseconds>(0, deadline_ - os::now());
  const timespec timeout{left / os::kSecond, left % os::kSecond};
  if (ppoll(watched_.data(), watched_.size(), deadline_ == kNever ? nullptr : &timeout, nullptr) < 0) {
    if (errno == EINTR) return;
    fail_with_errno("cannot wait for the ranks");
  }
  for (std::size_t index = 0; index < watched_.size(); ++index) {
    if (watched_[index].revents != 0) handlers_[index]();
  }
}

}  // namespace baton::launch
