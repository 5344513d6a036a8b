#include "os/doorbell.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "os/error.hpp"

namespace baton::os {
namespace {

class Address {
 public:
  explicit Address(std::uint64_t name) {
    const char* end = fmt::format_to(&address_.sun_path[1], "baton-bell-{:016x}", name);
    size_ = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address_));
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{AF_UNIX, {}};
  socklen_t size_;
};

}  // namespace

Doorbell::Doorbell(std::uint64_t name)
    : name_(name), socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const Address address(name);
  if (!socket_ || bind(socket_.get(), address.get(), address.size()) != 0) fail_with_errno("cannot make a doorbell");
}

void Doorbell::ring(std::uint64_t name) const {
  const Address address(name);
  if (sendto(socket_.get(), "", 0, MSG_NOSIGNAL, address.get(), address.size()) == 0 || errno != EAGAIN) return;
  // Rings that nobody has taken yet count against the socket that sent them, and a few hundred fill it.
  const Descriptor spare(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sendto(spare.get(), "", 0, MSG_NOSIGNAL, address.get(), address.size());
}

bool Doorbell::await(Nanoseconds timeout) const {
  pollfd entry{socket_.get(), POLLIN, 0};
  const timespec limit{timeout / kSecond, timeout % kSecond};
  return ppoll(&entry, 1, &limit, nullptr) > 0 && recv(socket_.get(), nullptr, 0, 0) == 0;
}

}  // namespace baton::os
