// How the members of a group find each other, and hear of each other's fate.
//
// The process that makes an id runs a hub, which each member calls: on a Unix socket if it can, and else by TCP. The
// hub speaks first and gives the id's name, so that the secret goes to no other listener. It then serves as the store
// and the barrier that bootstrap::gather() needs. Afterwards the lines stay open. One that closes without kLeft is a
// death, and the hub tells everyone of the first fault that it sees or is told of.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "api/clique/clique.hpp"
#include "api/clique/meeting/private_socket.hpp"

namespace baton::clique {

inline constexpr int kMostRanks = 1 << 20;

// What an Id holds.
struct Invitation {
  // Throws unless this version of Baton made it.
  static Invitation from(const Id& id);
  [[nodiscard]] Id to_id() const;
  [[nodiscard]] std::string socket_name() const;

  std::array<char, 24> version{"baton " BATON_VERSION};
  std::uint64_t name = 0;  // random, but other users of the machine can see it
  std::array<char, 16> secret{};
  std::array<in_addr_t, 19> addresses{};  // of the hub's machine; zeros follow the last
  in_port_t port = 0;
  std::uint16_t unused = 0;
};

struct Message {
  // Beside each: who says it, and the fields that it uses.
  enum class Kind : std::uint32_t {
    kGreeting,  // hub: `number` is the id's name
    kJoin,      // member: `rank`; `number` is the size, and `text` the secret
    kEntry,     // member, and the hub passes it on at the next fence with `rank`: `text` is a key, a blank and a value
    kFence,     // member; hub, once all have: `rank` is a member in the hub's own process, or negative
    kFault,     // both: `number` is a Cause, and `text` the reason
    kLeft,      // member; hub, with `rank`
    kRollCall,  // member: its call has timed out, as `text` says; hub: who else is waiting?
    kHere,      // member: the answer
  };
  static constexpr std::size_t kLongestText = 1100;  // a longer one is cut

  Kind kind = Kind::kGreeting;
  std::int32_t rank = 0;
  std::uint64_t number = 0;
  std::string text{};

  static Message fault(const Error& error) {
    return {.kind = Kind::kFault, .number = static_cast<std::uint64_t>(error.cause()), .text = error.what()};
  }
  [[nodiscard]] Error to_error() const;
};

inline Error death_of(int rank) { return {Cause::kPeerFailed, fmt::format("rank {} has died", rank)}; }

// Messages over a connected socket, of a stream or of packets. Nothing here waits.
class Line {
 public:
  explicit Line(os::Descriptor socket) : socket_(std::move(socket)) {}

  [[nodiscard]] const PrivateSocket& socket() const { return socket_; }
  // What to poll the socket for.
  [[nodiscard]] short events() const;

  // It leaves with the next flush() that finds room.
  void post(const Message& message);
  void flush();
  std::optional<Message> receive();
  // Once receive() has found nothing: whether the other end has gone, or has sent what is not a message.
  [[nodiscard]] bool closed() const { return closed_; }

 private:
  std::optional<Message> take_message();

  PrivateSocket socket_;
  std::string incoming_;
  std::size_t taken_ = 0;  // of incoming_
  std::string outgoing_;
  bool closed_ = false;
};

}  // namespace baton::clique
