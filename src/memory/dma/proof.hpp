// Shows that a drive can reach device memory, since a route may report success and deliver nothing.
//
// Nothing of the program's is written. Test patterns go to unused device memory and to a file that has no name. Where
// there can be no such file, the pattern is what the drive already holds: it is read, or the drive compares it.
#pragma once

#include "memory/dma/file.hpp"

namespace baton::memory::dma {

struct Verdict {
  device::Route route;
  bool lasts = true;  // false if there was nothing to prove it with, which may change
};

// The file has O_DIRECT and is on an NVMe drive. The site is p2pmem, or a GPU's memory and the file has its cufile().
Verdict prove(const File& file, const Site& site, Direction direction);

}  // namespace baton::memory::dma
