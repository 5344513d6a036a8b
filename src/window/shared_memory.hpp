#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "memory/free_list.hpp"
#include "transport/shm/segment.hpp"

namespace baton::message {
class Engine;
}

namespace baton::window {

// An address that means the same to every process of the job. Plain data.
struct Place {
  transport::shm::SharedRange range;
  std::uint64_t offset = 0;

  explicit operator bool() const { return range.size != 0; }
};

// An address in shared memory, which stays mapped while a copy of this lives.
using View = std::shared_ptr<std::byte>;

// Memory that the other processes of the job can load and store. Small blocks share mappings, because the kernel
// allows a process only some tens of thousands. Thread-safe. It must outlive its Views.
class SharedMemory {
 public:
  explicit SharedMemory(message::Engine& engine) : engine_(engine) {}

  // The block is freed with the last copy of the result. `alignment` is a power of two.
  View allocate(std::size_t size, std::size_t alignment = 1);
  // No place unless all of the bytes lie in one mapping of this class.
  [[nodiscard]] Place place_of(const void* address, std::size_t size) const;
  View map(Place place);

  // For pthread_atfork. The child gets private mappings: it can read the memory, and what it writes is its own.
  void before_fork() { mutex_.lock(); }
  void after_fork_in_parent() { mutex_.unlock(); }
  void after_fork_in_child();

 private:
  struct Area;

  std::shared_ptr<Area> map_area(transport::shm::SharedRange range, bool owned);
  void drop_area(Area* area);
  void free_block(memory::FreeList::Range block);

  message::Engine& engine_;
  mutable std::mutex mutex_;  // no Area's last owner goes while it is held

  // An Area is listed while it has an owner. Offsets in the segment are never reused, so no entry can be stale.
  std::map<const std::byte*, Area*> areas_by_address_;
  std::map<std::uint64_t, std::weak_ptr<Area>> areas_by_offset_;

  // Arenas are the areas that are cut into blocks. An empty one is kept only if there is no other.
  std::map<const void*, std::shared_ptr<Area>> arenas_;
  memory::FreeList gaps_;
};

}  // namespace baton::window
