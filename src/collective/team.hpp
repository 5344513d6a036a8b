#pragma once

#include <vector>

#include "message/label.hpp"

namespace baton::message {
class Engine;
}

namespace baton::collective {

// The processes that run collectives together, as one of them sees it. Making one involves no communication.
class Team {
 public:
  Team(message::Engine& engine, message::Context context, std::vector<message::PeerId> members, int rank);
};

}  // namespace baton::collective
