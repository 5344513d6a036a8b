// Packets, with descriptors attached, between processes of one machine. Names are abstract, so no file is left behind,
// and any user can reach them: check peer_of() before trusting a connection. All descriptors are close-on-exec.
#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "os/descriptor.hpp"

namespace baton::os {

Descriptor listen_at(std::string_view name);

// Empty if nobody is waiting to connect.
Descriptor accept_from(const Descriptor& listener);

// Empty if nobody listens there.
Descriptor connect_to(std::string_view name);

std::pair<Descriptor, Descriptor> connected_pair();

// The pid is 0 if the peer is outside the caller's pid namespace.
ucred peer_of(const Descriptor& socket);

// Attaches up to four descriptors. False if the peer has gone.
bool send_packet(const Descriptor& socket, std::span<const std::byte> bytes, std::initializer_list<int> attached = {});

struct Received {
  enum class State : std::uint8_t { kPacket, kNothingYet, kClosed };
  State state = State::kClosed;
  std::size_t size = 0;  // as sent, even if the buffer was shorter
  std::vector<Descriptor> attached;
};

enum class Blocking : bool { kNo, kYes };
Received receive_packet(const Descriptor& socket, std::span<std::byte> buffer, Blocking blocking);

}  // namespace baton::os
