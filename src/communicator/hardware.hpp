// Where in the machine this process runs, according to hwloc.
#pragma once

#include <array>

namespace baton::communicator {

// From large to small, in hwloc's words.
inline constexpr std::array kPartNames = {"Machine", "Package", "NUMANode", "L3Cache",
                                          "L2Cache", "L1Cache", "Core",     "PU"};

inline constexpr int kSeveralParts = -1;

// For each of kPartNames, the number of the one part that holds every processor the process may run on.
using Location = std::array<int, kPartNames.size()>;

// Loads hwloc and reads the topology, which takes milliseconds. Throws if hwloc is not installed.
Location locate_process();

}  // namespace baton::communicator
