// How a process finds a channel by its name.
//
// The name is an abstract socket. Every attached process holds the one listening descriptor and answers on it, so the
// name lasts exactly as long as some process is attached, whichever of them made it.
#pragma once

#include <string>
#include <string_view>

#include "channel/blueprint.hpp"
#include "os/clock.hpp"
#include "os/descriptor.hpp"

namespace baton::channel {

// All that a channel consists of.
struct Keys {
  os::Descriptor listener;
  os::Descriptor table;
  os::Descriptor frames;
};

// Throws for a name that a channel cannot have. Each user has names of their own.
std::string socket_name(std::string_view name);

// Those of the channel with this name. If there is none, it makes one from the blueprint, or without one waits.
Keys find_keys(std::string_view name, const Blueprint* blueprint, os::Nanoseconds timeout);

// Gives the keys to the next process that asks, if one does and belongs to this user.
void answer_door(const Keys& keys);

}  // namespace baton::channel
