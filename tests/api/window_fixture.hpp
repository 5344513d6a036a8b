#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/harness.hpp"

namespace baton::test {

inline int next_rank() { return (rank() + 1) % size(); }
inline int previous_rank() { return (rank() + size() - 1) % size(); }

inline bool on_one_node() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  const bool all = size(node) == size();
  MPI_Comm_free(&node);
  return all;
}

enum class Memory : std::uint8_t { kAllocated, kShared, kCreated, kCreatedOnAllocMem, kDynamic, kDynamicOnAllocMem };

// A window of zeroed 64-bit cells on every rank, and the displacements of those cells.
class CellWindow {
 public:
  CellWindow(Memory memory, std::size_t count) : starts_(size()), unit_(memory >= Memory::kDynamic ? kCell : 1) {
    const auto bytes = static_cast<MPI_Aint>(count * kCell);
    std::int64_t* base = nullptr;
    if (memory == Memory::kCreatedOnAllocMem || memory == Memory::kDynamicOnAllocMem) {
      MPI_Alloc_mem(bytes, MPI_INFO_NULL, &base);
      allocated_ = base;
    } else if (memory >= Memory::kCreated) {
      heap_.resize(count);
      base = heap_.data();
    }
    if (memory == Memory::kShared && on_one_node()) {
      MPI_Win_allocate_shared(bytes, kCell, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &handle);
    } else if (memory <= Memory::kShared) {
      MPI_Win_allocate(bytes, kCell, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &handle);
    } else if (memory < Memory::kDynamic) {
      MPI_Win_create(base, bytes, kCell, MPI_INFO_NULL, MPI_COMM_WORLD, &handle);
    } else {
      MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &handle);
      MPI_Win_attach(handle, base, bytes);
    }
    cells = {base, count};
    for (std::int64_t& cell : cells) cell = 0;
    const MPI_Aint start = memory >= Memory::kDynamic ? reinterpret_cast<MPI_Aint>(base) : 0;
    MPI_Win_fence(0, handle);
    MPI_Allgather(&start, 1, MPI_AINT, starts_.data(), 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, handle);
  }
  CellWindow(const CellWindow&) = delete;
  CellWindow& operator=(const CellWindow&) = delete;
  ~CellWindow() {
    MPI_Win_free(&handle);
    MPI_Free_mem(allocated_);
  }

  [[nodiscard]] MPI_Aint at(int target, MPI_Aint cell = 0) const { return starts_[target] + cell * unit_; }

  MPI_Win handle = MPI_WIN_NULL;
  std::span<std::int64_t> cells;

 private:
  static constexpr int kCell = sizeof(std::int64_t);

  std::vector<MPI_Aint> starts_;
  MPI_Aint unit_;
  std::vector<std::int64_t> heap_;
  void* allocated_ = nullptr;
};

}  // namespace baton::test
