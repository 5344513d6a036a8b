// The functions through which <baton/device.hpp> enters the library. They are not for programs, and may change.
// Each that can fail returns MPI_SUCCESS or an MPI error code.
#pragma once

#include <cstddef>
#include <cstdint>

#include "entry.hpp"

namespace baton::entry {

// Keeps one object of the library's alive: a block, a file, a queue or a mapping.
struct Hold;

struct Allocated {
  Hold* hold = nullptr;
  std::byte* data = nullptr;
  bool addressable = false;
  int dma_buf = -1;
  std::uint64_t dma_buf_offset = 0;
};

// `why` lasts as long as the process.
struct Route {
  bool direct = true;
  const char* why = "";
};

struct Place {
  const Hold* file = nullptr;
  std::uint64_t at = 0;
  std::size_t stride = 0;
};

struct Descriptor {
  Place to;
  Place from;
  std::size_t width = 0;
  std::size_t rows = 1;
};

struct Report {
  std::size_t bursts = 0;
  std::size_t direct_bytes = 0;
  std::size_t staged_bytes = 0;
  Route route;
};

#pragma GCC visibility push(default)
extern "C" {

void baton_release(Hold* hold);

int baton_allocate(const char* origin, std::size_t bytes, std::size_t alignment, Allocated* result);

int baton_open_storage(const char* path, int flags, Hold** file);
int baton_storage_size(const Hold* file, std::uint64_t* bytes);
int baton_sync_storage(const Hold* file);
int baton_find_route(const Hold* file, const void* memory, bool writing, Route* route);

int baton_make_queue(int depth, bool polling, Hold** queue);
int baton_submit(const Hold* queue, const Descriptor* chain, std::size_t count, std::uint64_t* ticket);
int baton_finish_chain(const Hold* queue, std::uint64_t ticket, bool waiting, bool* finished, Report* report);
int baton_wait_for_any_chain(const Hold* queue, std::uint64_t* ticket);

int baton_open_pci_device(const char* address, Hold** device, int* descriptor);
int baton_map_bar(const Hold* device, int bar, std::byte** data, std::size_t* bytes);
int baton_map_for_dma(const Hold* device, void* data, std::size_t bytes, Hold** mapping, std::uint64_t* address);
}
#pragma GCC visibility pop

}  // namespace baton::entry
