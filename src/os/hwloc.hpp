// hwloc, which is loaded on first need. The inline functions of its header cannot be used.
#pragma once

#include <dlfcn.h>
#include <hwloc.h>

#include <memory>

#include "os/error.hpp"

// Only a macro can take both the type and the name from one word.
#define BATON_HWLOC(name) ::baton::os::find_in_hwloc<decltype(hwloc_##name)>("hwloc_" #name)

namespace baton::os {

template <class Function>
Function* find_in_hwloc(const char* name) {
  static void* const library = dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) fail(Cause::kUnsupported, "this needs libhwloc.so.15, which could not be loaded");
  return reinterpret_cast<Function*>(function);
}

using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

// `devices` says which PCI devices and bridges it has.
inline Topology load_topology(hwloc_type_filter_e devices = HWLOC_TYPE_FILTER_KEEP_NONE) {
  hwloc_topology_t topology = nullptr;
  if (BATON_HWLOC(topology_init)(&topology) != 0) fail_with_errno("starting hwloc");
  Topology owner(topology, BATON_HWLOC(topology_destroy));
  if (BATON_HWLOC(topology_set_io_types_filter)(topology, devices) != 0 || BATON_HWLOC(topology_load)(topology) != 0) {
    fail_with_errno("reading the machine's topology");
  }
  return owner;
}

}  // namespace baton::os
