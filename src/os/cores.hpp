// How much of the machine this process may use. A processor is what the kernel schedules on: a hardware thread.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace baton::os {

// The calling thread's affinity, in rising order.
std::vector<int> allowed_processors();

// How many processors the tightest cgroup quota (v1 or v2) keeps busy, rounded down to at least 1. /proc and /sys are
// looked for under `root`.
std::optional<int> processor_quota(const std::string& root = "");

// How many threads can run at once, by affinity and quota.
int usable_cores();

// Moves the calling thread to the processor that `place` gets when `places` are spread over those allowed, in blocks.
// It is not bound there. Where busy processes outnumber the cores, the kernel takes tenths of a second to spread them.
void move_to_share(int place, int places);
// Binds it to that block, and returns whether it could.
bool bind_to_share(int place, int places);

}  // namespace baton::os
