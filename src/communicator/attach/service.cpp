#include "communicator/attach/service.hpp"

#include <poll.h>

#include <array>

#include "os/error.hpp"
#include "os/local_socket.hpp"
#include "os/thread.hpp"

namespace baton::communicator {
namespace {

// Hashed, because a socket's name is short.
std::string socket_for(std::string_view name) {
  return fmt::format("baton-name-{}-{:016x}", geteuid(), std::hash<std::string_view>()(name));
}

}  // namespace

Service::Service(std::string_view name, std::string text) : text_(std::move(text)) {
  if (os::connect_to(socket_for(name))) fail(Cause::kArgument, "the name '{}' is already published", name);
  listener_ = os::listen_at(socket_for(name));
  thread_ = os::start_thread("baton-service", [this] { answer(); });
}

Service::~Service() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void Service::answer() const {
  pollfd entry{listener_.get(), POLLIN, 0};
  while (poll(&entry, 1, -1) < 0 || (entry.revents & POLLHUP) == 0) {
    try {
      const os::Descriptor caller = os::accept_from(listener_);
      if (!caller || os::peer_of(caller).uid != geteuid()) continue;
      os::send_packet(caller, std::as_bytes(std::span(text_.c_str(), text_.size() + 1)));
    } catch (const Error&) {
      poll(nullptr, 0, 10);  // out of descriptors: the caller stays in the queue
    }
  }
}

std::optional<std::string> look_up(std::string_view name) {
  const os::Descriptor socket = os::connect_to(socket_for(name));
  if (!socket || os::peer_of(socket).uid != geteuid()) return std::nullopt;
  std::array<char, Service::kLongestText + 1> text{};
  const auto room = std::as_writable_bytes(std::span(text).first(Service::kLongestText));
  if (os::receive_packet(socket, room, os::Blocking::kYes).size == 0) return std::nullopt;
  return text.data();
}

}  // namespace baton::communicator
