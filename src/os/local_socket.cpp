#include "os/local_socket.hpp"

#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "os/error.hpp"

namespace baton::os {
namespace {

constexpr std::size_t kMostAttached = 4;

struct alignas(cmsghdr) Attachments {
  std::array<std::byte, CMSG_SPACE(kMostAttached * sizeof(int))> bytes{};
};

class Address {
 public:
  explicit Address(std::string_view name) : size_(offsetof(sockaddr_un, sun_path) + 1 + name.size()) {
    if (size_ > sizeof address_) fail(Cause::kArgument, "the socket name '{}' is too long", name);
    address_.sun_family = AF_UNIX;
    name.copy(address_.sun_path + 1, name.size());  // the leading zero makes it abstract
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{};
  socklen_t size_;
};

Descriptor make_socket(int flags) {
  Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
  if (!made) fail_with_errno("cannot make a Unix socket");
  return made;
}

}  // namespace

Descriptor listen_at(std::string_view name) {
  Descriptor listener = make_socket(SOCK_NONBLOCK);
  const Address address(name);
  if (bind(listener.get(), address.get(), address.size()) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    fail_with_errno("cannot listen on a Unix socket");
  }
  return listener;
}

Descriptor accept_from(const Descriptor& listener) {
  Descriptor connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection && errno != EAGAIN && errno != ECONNABORTED) fail_with_errno("cannot accept a connection");
  return connection;
}

Descriptor connect_to(std::string_view name) {
  Descriptor connection = make_socket(0);
  const Address address(name);
  if (TEMP_FAILURE_RETRY(connect(connection.get(), address.get(), address.size())) == 0) return connection;
  if (errno != ECONNREFUSED) fail_with_errno("cannot connect to a Unix socket");
  return {};
}

std::pair<Descriptor, Descriptor> connected_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_with_errno("cannot make a pair of Unix sockets");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

ucred peer_of(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    fail_with_errno("cannot identify the peer of a Unix socket");
  }
  return peer;
}

bool send_packet(const Descriptor& socket, std::span<const std::byte> bytes, std::initializer_list<int> attached) {
  invariant(attached.size() <= kMostAttached, "a packet carries few descriptors");
  iovec content{const_cast<std::byte*>(bytes.data()), bytes.size()};
  Attachments control;
  msghdr message{};
  message.msg_iov = &content;
  message.msg_iovlen = 1;
  if (const std::size_t size = attached.size() * sizeof(int); size != 0) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(size);
    std::memcpy(CMSG_DATA(header), attached.begin(), size);
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket.get(), &message, MSG_NOSIGNAL)) >= 0) return true;
  if (errno != EPIPE && errno != ECONNRESET) fail_with_errno("cannot send on a Unix socket");
  return false;
}

Received receive_packet(const Descriptor& socket, std::span<std::byte> buffer, Blocking blocking) {
  iovec content{buffer.data(), buffer.size()};
  Attachments control;
  msghdr message{};
  message.msg_iov = &content;
  message.msg_iovlen = 1;
  message.msg_control = &control;
  message.msg_controllen = sizeof control;
  const int flags = MSG_CMSG_CLOEXEC | MSG_TRUNC | (blocking == Blocking::kYes ? 0 : MSG_DONTWAIT);
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket.get(), &message, flags));

  Received received;
  if (size < 0 && errno == EAGAIN) received.state = Received::State::kNothingYet;
  if (size <= 0) return received;
  received.state = Received::State::kPacket;
  received.size = size;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (std::size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header) + offset, sizeof number);
      received.attached.emplace_back(number);
    }
  }
  return received;
}

}  // namespace baton::os
