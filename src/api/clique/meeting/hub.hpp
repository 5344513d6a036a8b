#pragma once

#include "api/clique/meeting/protocol.hpp"

namespace baton::clique {

// Starts the hub of one group, on a thread of its own. It stops listening when all members have joined, and ends when
// all have gone.
Invitation open_hub(Span span);

}  // namespace baton::clique
