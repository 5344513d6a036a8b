#pragma once

#include <memory>
#include <span>
#include <string>

#include "message/label.hpp"
#include "os/counted.hpp"

namespace baton::message {
class Engine;
}

namespace baton::collective {

// Processes in rank order. The list stays valid and unchanged for as long as `owner` lives.
struct Members {
  std::span<const message::PeerId> peers;
  os::Ref<const os::Counted> owner;
};

struct TeamState;

// The processes that run collectives together, as one of them sees it. Make one with os::make_ref: operations in
// flight share it. Making and dropping one involves no communication, and it must go before its engine does.
//
// All members make the same calls in the same order, each from one thread at a time.
class Team final : public os::Counted {
 public:
  // The team sends in `context` with any tag, so nothing else may. With `remote` members it joins two groups, and
  // data flows from each to the other.
  Team(message::Engine& engine, message::Context context, Members local, int rank, Members remote = {});
  ~Team() override;

  [[nodiscard]] message::Engine& engine() const { return engine_; }
  [[nodiscard]] message::Context context() const { return context_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(local_.peers.size()); }
  [[nodiscard]] std::span<const message::PeerId> peers() const { return local_.peers; }
  [[nodiscard]] std::span<const message::PeerId> remote_peers() const { return remote_.peers; }
  [[nodiscard]] bool has_two_groups() const { return !remote_.peers.empty(); }
  // "rank 3", or "remote rank 3".
  [[nodiscard]] std::string describe(message::PeerId peer) const;

  // What this layer keeps between calls. It is made by the first.
  [[nodiscard]] TeamState& state() { return state_ ? *state_ : make_state(); }
  [[nodiscard]] bool has_state() const { return state_ != nullptr; }

 private:
  TeamState& make_state();

  message::Engine& engine_;
  message::Context context_;
  Members local_;
  Members remote_;
  int rank_;
  std::unique_ptr<TeamState> state_;
};

}  // namespace baton::collective
