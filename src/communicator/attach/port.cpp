#include "communicator/attach/port.hpp"

#include <poll.h>

#include <algorithm>

#include "bootstrap/protocol.hpp"
#include "message/engine.hpp"
#include "os/local_socket.hpp"

namespace baton::communicator {
namespace {

using bootstrap::bytes_of;
using State = os::Received::State;

constexpr std::string_view kPrefix = "baton-port-";
constexpr int kMillisecondsBetweenRounds = 1;  // of progress

// Jobs share a segment, so they must agree on its layout.
struct Greeting {
  std::array<char, 32> version{BATON_VERSION};
};

os::Received receive(message::Engine& engine, const os::Descriptor& socket, std::span<std::byte> buffer) {
  await_readable(engine, socket.get());
  return os::receive_packet(socket, buffer, os::Blocking::kYes);
}

os::Descriptor dial(std::string_view name) {
  if (!name.starts_with(kPrefix)) fail(Cause::kArgument, "'{}' is not the name of a port", name);
  os::Descriptor socket = os::connect_to(name);
  if (!socket) fail(Cause::kArgument, "the port '{}' is not open on this machine", name);
  if (const uid_t owner = os::peer_of(socket).uid; owner != geteuid()) {
    fail(Cause::kUnsupported, "the port '{}' belongs to user {}, but this process to user {}", name, owner, geteuid());
  }
  return socket;
}

os::Descriptor receive_gift(message::Engine& engine, const os::Descriptor& socket, std::string_view name) {
  Greeting theirs;
  os::Received received = receive(engine, socket, bytes_of(theirs));
  if (received.state != State::kPacket) fail(Cause::kPeerFailed, "the port '{}' has been closed", name);
  if (theirs.version != Greeting().version) {
    fail(Cause::kUnsupported, "the port '{}' belongs to another version of Baton than {}", name, BATON_VERSION);
  }
  if (received.attached.empty()) fail(Cause::kSystem, "cannot connect to '{}': too many open files", name);
  return std::move(received.attached[0]);
}

bool send_gift(const os::Descriptor& socket, const os::Descriptor& gift) {
  const Greeting greeting;
  return os::send_packet(socket, bytes_of(greeting), {gift.get()});
}

}  // namespace

bool await_readable(message::Engine& engine, int descriptor, std::optional<os::Nanoseconds> deadline) {
  for (pollfd entry{descriptor, POLLIN, 0}; poll(&entry, 1, kMillisecondsBetweenRounds) <= 0; engine.poll()) {
    if (deadline && os::now() >= *deadline) return false;
  }
  return true;
}

// In turns, so that neither end fills the socket.
void Link::swap(std::span<const std::byte> mine, std::span<std::byte> theirs) const {
  constexpr std::size_t kPacket = 16 << 10;
  while (!mine.empty() || !theirs.empty()) {
    const auto out = mine.first(std::min(mine.size(), kPacket));
    const auto in = theirs.first(std::min(theirs.size(), kPacket));
    const bool sent = out.empty() || os::send_packet(socket_, out);
    if (!sent || (!in.empty() && receive(*engine_, socket_, in).size != in.size())) {
      fail(Cause::kPeerFailed, "the other job ended while connecting");
    }
    mine = mine.subspan(out.size());
    theirs = theirs.subspan(in.size());
  }
}

Port::Port(message::Engine& engine)
    : engine_(engine),
      name_(fmt::format("{}{:016x}", kPrefix, bootstrap::make_job_id())),
      listener_(os::listen_at(name_)) {}

os::Descriptor Port::next_caller(const std::function<void()>& check) const {
  for (;;) {
    if (!await_readable(engine_, listener_.get(), os::now()) && check) check();
    os::Descriptor caller = os::accept_from(listener_);
    if (caller && os::peer_of(caller).uid == geteuid()) return caller;
  }
}

// A caller that has lost patience does not answer the greeting.
Link Port::accept(const std::function<void()>& check) const {
  for (;;) {
    os::Descriptor caller = next_caller(check);
    auto [ours, theirs] = os::connected_pair();
    Greeting answer;
    if (send_gift(caller, theirs) && receive(engine_, caller, bytes_of(answer)).state == State::kPacket) {
      return {engine_, std::move(caller), std::move(ours)};
    }
  }
}

void Port::hand_out(const os::Descriptor& gift, int callers) const {
  for (; callers > 0; --callers) send_gift(next_caller({}), gift);
}

Link call_port(message::Engine& engine, std::string_view name, std::optional<os::Nanoseconds> patience) {
  os::Descriptor socket = dial(name);
  if (patience && !await_readable(engine, socket.get(), os::now() + *patience)) {
    fail(Cause::kPeerFailed, "nobody accepted at the port '{}' within {} s", name, *patience / os::kSecond);
  }
  os::Descriptor tie = receive_gift(engine, socket, name);
  const Greeting answer;
  os::send_packet(socket, bytes_of(answer));
  return {engine, std::move(socket), std::move(tie)};
}

os::Descriptor collect(message::Engine& engine, std::string_view name) {
  return receive_gift(engine, dial(name), name);
}

}  // namespace baton::communicator
