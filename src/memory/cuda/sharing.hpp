// Lets one process reach another's device memory through CUDA IPC.
//
// Mapping takes over 100 microseconds, so mappings are kept. But a mapping keeps the memory allocated after its owner
// has freed it, and only the owner can find that out. So the owner decides what stays mapped, and names what must go.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "memory/cuda/copy.hpp"

namespace baton::memory::cuda {

// An Array, described to another process. Plain data.
struct Exported {
  std::uint64_t id = 0;  // of the allocation; 0 if the array cannot be mapped
  std::uint64_t process = 0;
  Uuid gpu{};
  IpcHandle handle{};
  std::byte* start = nullptr;  // this and the view hold the owner's addresses
  View view;
};

// What one other process may have mapped: at most BATON_GPU_MAPPINGS allocations, found by id. An entry goes when it
// is the least recently used, or when its address no longer has its id. The other process must be told the ids in
// `gone` before it is told anything else.
class Exports {
 public:
  Exported add(const Array& array, std::vector<std::uint64_t>& gone);
  void drop_freed(std::vector<std::uint64_t>& gone);

 private:
  struct Entry {
    std::uint64_t id;
    std::byte* start;
    IpcHandle handle;
  };

  std::vector<Entry> entries_;  // latest first
};

// Another process's allocation, mapped into a context for as long as this lives.
class Import {
 public:
  Import(Context& context, const Exported& exported);
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import();

  [[nodiscard]] bool is(std::uint64_t id) const { return id_ == id; }
  [[nodiscard]] bool is_in(const Context& context) const { return &context_ == &context; }
  // Nothing if the driver refused, as it does between GPUs that have no peer access.
  [[nodiscard]] std::optional<Array> array(const Exported& exported) const;

 private:
  Context& context_;
  std::uint64_t id_;
  std::byte* start_ = nullptr;
  bool mapped_ = false;
};

// The mappings of one other process's Exports, refusals included, found by id and context.
class Imports {
 public:
  std::shared_ptr<const Import> open(Context& context, const Exported& exported);
  // The mapping goes once nothing uses it, here or in a later tidy().
  void close(std::uint64_t id);
  void tidy();

 private:
  std::vector<std::shared_ptr<const Import>> open_;
  std::vector<std::shared_ptr<const Import>> closing_;
};

}  // namespace baton::memory::cuda
