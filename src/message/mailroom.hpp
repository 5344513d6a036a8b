#pragma once

#include "message/posted.hpp"
#include "message/unexpected.hpp"
#include "os/lock.hpp"
#include "os/relaxed.hpp"

namespace baton::message {

// The part of matching that no one peer owns. An expected message from a named source never takes this lock while no
// wildcard is posted, so threads that talk to different peers do not meet here. A peer's lock is taken first.
class Mailroom {
 public:
  os::Lock lock;
  UnexpectedMessages unexpected;

  // These two need no lock.
  [[nodiscard]] bool has_wildcards() const { return has_wildcards_; }
  [[nodiscard]] std::uint64_t wildcards_ever_posted() const { return ever_posted_.load(std::memory_order_acquire); }

  void add_wildcard(Request& receive) {
    wildcards_.add(receive);
    has_wildcards_ = true;
    ever_posted_.store(wildcards_.ever_posted(), std::memory_order_release);  // publishes has_wildcards_
  }
  void remove_wildcard(Request& receive) {
    wildcards_.remove(receive);
    has_wildcards_ = !wildcards_.empty();
  }
  Request* first_wildcard_for(const Label& label) { return wildcards_.first_for({label.context, label.tag, kAnyPeer}); }
  bool has_wildcard_rival(const Label& label) {
    return wildcards_.has_unoffered_rival({label.context, label.tag, kAnyPeer}, 0);
  }

 private:
  PostedReceives wildcards_;
  alignas(os::kCacheLine) os::Relaxed<bool> has_wildcards_;
  std::atomic<std::uint64_t> ever_posted_{0};
};

}  // namespace baton::message
