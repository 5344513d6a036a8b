#include "api/clique/meeting/protocol.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

namespace baton::clique {
namespace {

// A socket of packets drops what a read has no room for.
constexpr std::size_t kLargestWrite = 16 << 10;

struct Header {
  Message::Kind kind;
  std::int32_t rank;
  std::uint64_t number;
  std::uint64_t text_size;
};

}  // namespace

Invitation Invitation::from(const Id& id) {
  const auto invitation = std::bit_cast<Invitation>(id);
  if (invitation.version != Invitation().version) {
    fail(Cause::kArgument, "the group's id was not made by this version of Baton ({})", BATON_VERSION);
  }
  return invitation;
}

Id Invitation::to_id() const { return std::bit_cast<Id>(*this); }

std::string Invitation::socket_name() const { return fmt::format("baton-group-{:016x}", name); }

Error Message::to_error() const {
  const bool known = number != 0 && number <= static_cast<std::uint64_t>(Cause::kSystem);
  return {known ? static_cast<Cause>(number) : Cause::kPeerFailed, text};
}

short Line::events() const { return outgoing_.empty() ? POLLIN : POLLIN | POLLOUT; }

void Line::post(const Message& message) {
  const Header header{message.kind, message.rank, message.number, std::min(message.text.size(), Message::kLongestText)};
  outgoing_.append(reinterpret_cast<const char*>(&header), sizeof header).append(message.text, 0, header.text_size);
}

void Line::flush() {
  std::size_t done = 0;
  while (done < outgoing_.size()) {
    const std::size_t size = std::min(outgoing_.size() - done, kLargestWrite);
    const ssize_t sent = send(socket_.get(), &outgoing_[done], size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) break;
    done = sent < 0 ? outgoing_.size() : done + sent;  // receive() learns why
  }
  outgoing_.erase(0, done);
}

std::optional<Message> Line::take_message() {
  const std::string_view rest = std::string_view(incoming_).substr(taken_);
  Header header{};
  if (rest.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, rest.data(), sizeof header);
  closed_ = header.text_size > Message::kLongestText || header.kind > Message::Kind::kHere;
  if (closed_ || rest.size() - sizeof header < header.text_size) return std::nullopt;
  taken_ += sizeof header + header.text_size;
  return Message{header.kind, header.rank, header.number, std::string(rest.substr(sizeof header, header.text_size))};
}

std::optional<Message> Line::receive() {
  while (!closed_) {
    if (std::optional<Message> message = take_message(); message || closed_) return message;
    incoming_.erase(0, std::exchange(taken_, 0));
    std::array<char, kLargestWrite> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled on the next line
    const ssize_t size = recv(socket_.get(), piece.data(), piece.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) break;
    if (size < 0 && errno == ECONNRESET) continue;  // it is reported once, ahead of the other end's last words
    closed_ = size <= 0;
    if (!closed_) incoming_.append(piece.data(), size);
  }
  return std::nullopt;
}

}  // namespace baton::clique
