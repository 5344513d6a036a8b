// Carries frames from a stage of one channel to the source of another, as messages between two ranks. A frame goes
// from its own memory into the other's by the engine's rendezvous, which between nodes is RDMA.
#pragma once

#include <cstdint>

#include "channel/attachment.hpp"
#include "message/label.hpp"

namespace baton::message {
class Engine;
}

namespace baton::channel {

// Each runs until the stage has ended, and returns how many frames it passed on in its own channel. Nothing else may
// use the label meanwhile.
std::uint64_t send_frames(Attachment& from, int stage, message::Engine& engine, const message::Label& label);
std::uint64_t receive_frames(Attachment& to, message::Engine& engine, const message::Label& label);

}  // namespace baton::channel
