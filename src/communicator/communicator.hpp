#pragma once

#include <cstdint>
#include <utility>

#include "collective/team.hpp"
#include "communicator/group.hpp"
#include "message/label.hpp"

namespace baton::communicator {

// A communicator owns four consecutive contexts.
enum class Traffic : std::uint8_t {
  kPointToPoint,
  kCollective,
  kLocalCollective,  // within one group of an intercommunicator
  kConstruction,     // messages that set up new communicators among some of the members
};

constexpr message::Context context_for(Traffic traffic, message::Context first) {
  return first + static_cast<message::Context>(traffic);
}

// Among those that the engine never gives out.
inline constexpr message::Context kNoContext = 0;
inline constexpr message::Context kWorldContext = 4;
inline constexpr message::Context kSelfContext = 8;
inline constexpr message::Context kNoParentContext = 12;  // sets up communicators that are made from groups alone

// A group with contexts of its own, or two disjoint groups that share them, as one member sees it.
class Communicator {
 public:
  // Without `remote`, an intracommunicator.
  Communicator(message::Engine& engine, message::Context context, GroupRef local, int rank, GroupRef remote = {})
      : context_(context),
        remote_(remote ? std::move(remote) : local),
        rank_(rank),
        remote_size_(remote_->size()),
        local_(std::move(local)),
        engine_(&engine) {}
  Communicator(Communicator&&) = default;
  Communicator& operator=(Communicator&&) = default;

  [[nodiscard]] message::Engine& engine() const { return *engine_; }
  [[nodiscard]] message::Context context(Traffic traffic = Traffic::kPointToPoint) const {
    return context_for(traffic, context_);
  }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return local_->size(); }
  [[nodiscard]] bool inter() const { return local_.get() != remote_.get(); }
  [[nodiscard]] const Group& local() const { return *local_; }

  // These four are about the group that point-to-point ranks refer to: the local one, unless inter().
  [[nodiscard]] const Group& remote() const { return *remote_; }
  [[nodiscard]] int remote_size() const { return remote_size_; }
  [[nodiscard]] PeerId peer(int rank) const { return remote_->peer(rank); }
  [[nodiscard]] int rank_of(PeerId peer) const { return remote_->rank_of(peer); }

  // Teams are made on first use, which needs no lock: a communicator's collectives come from one thread at a time.
  [[nodiscard]] collective::Team& team() { return team_ ? *team_ : make_team(); }
  // Of the local group alone.
  [[nodiscard]] collective::Team& local_team();

  // Throws if the members are found to have disagreed about their last collectives.
  void audit();

 private:
  friend class Duplication;

  collective::Team& make_team();

  message::Context context_;
  GroupRef remote_;
  int rank_;
  int remote_size_;
  GroupRef local_;
  message::Engine* engine_;
  os::Ref<collective::Team> team_;
  os::Ref<collective::Team> local_team_;
};

}  // namespace baton::communicator
