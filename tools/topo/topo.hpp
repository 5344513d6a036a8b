#pragma once

namespace baton::topo {

// Draws the PCIe tree, and says which pairs of devices can do peer DMA. Unless `all`, it keeps to drives, NICs, GPUs,
// accelerators, memory, and whatever is bound to VFIO.
void print_topology(bool all);

}  // namespace baton::topo
