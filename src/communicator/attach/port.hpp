// How two processes of one user find each other on this machine, whatever launched them.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "os/clock.hpp"
#include "os/descriptor.hpp"

namespace baton::message {
class Engine;
}

namespace baton::communicator {

// A connection that both ends have confirmed. Here and below, whatever waits also makes progress.
class Link {
 public:
  Link(message::Engine& engine, os::Descriptor socket, os::Descriptor tie)
      : engine_(&engine), socket_(std::move(socket)), tie_(std::move(tie)) {}

  // Each end expects as many bytes as the other sends.
  void swap(std::span<const std::byte> mine, std::span<std::byte> theirs) const;
  // This end of a second connection, for a Tie.
  os::Descriptor take_tie() { return std::move(tie_); }

 private:
  message::Engine* engine_;
  os::Descriptor socket_;
  os::Descriptor tie_;
};

class Port {
 public:
  explicit Port(message::Engine& engine);

  // Random, and shorter than 32 characters.
  [[nodiscard]] const std::string& name() const { return name_; }

  // Waits for a caller. `check` is called meanwhile, and may throw to give up.
  [[nodiscard]] Link accept(const std::function<void()>& check = {}) const;
  // Gives each of that many callers of collect() a copy of the descriptor.
  void hand_out(const os::Descriptor& gift, int callers) const;

 private:
  [[nodiscard]] os::Descriptor next_caller(const std::function<void()>& check) const;

  message::Engine& engine_;
  std::string name_;
  os::Descriptor listener_;
};

// These throw if the port is not open, or is another user's. Without `patience`, the caller waits for ever.
Link call_port(message::Engine& engine, std::string_view name, std::optional<os::Nanoseconds> patience = {});
os::Descriptor collect(message::Engine& engine, std::string_view name);

// Waits until the descriptor can be read, or has been closed. False if the deadline comes first.
bool await_readable(message::Engine& engine, int descriptor, std::optional<os::Nanoseconds> deadline = {});

}  // namespace baton::communicator
