#pragma once

#include "os/descriptor.hpp"

namespace baton::clique {

// A socket that a forked child does not share, so that it closes when this process dies, whatever children live on.
class PrivateSocket {
 public:
  PrivateSocket() = default;
  explicit PrivateSocket(os::Descriptor socket);
  PrivateSocket(PrivateSocket&&) noexcept = default;
  PrivateSocket& operator=(PrivateSocket&&) noexcept = default;
  ~PrivateSocket();

  [[nodiscard]] const os::Descriptor& descriptor() const { return socket_; }
  [[nodiscard]] int get() const { return socket_.get(); }
  explicit operator bool() const { return static_cast<bool>(socket_); }

 private:
  os::Descriptor socket_;
};

// Differs between a process that has made a PrivateSocket and the children that it has forked since.
unsigned fork_generation();

}  // namespace baton::clique
