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

}  // namespace baton::os
