// Device memory, the routes between it and storage, and queues of DMA. Making any of them needs a baton::Session.
#pragma once

#include <fcntl.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data.hpp"
#include "device_entry.hpp"
#include "request.hpp"

namespace baton {
inline namespace v1 {

namespace detail {
struct Release {
  void operator()(entry::Hold* hold) const { entry::baton_release(hold); }
};
using Held = std::unique_ptr<entry::Hold, Release>;
}  // namespace detail

// Owns a block of device memory, whose contents are as they were found. It is a contiguous range of bytes, so messages
// take it as it is.
class Region {
 public:
  // `origin` is huge, p2pmem[:ADDRESS], vfio:ADDRESS/BAR, dma-buf[:HEAP], dma-buf:DESCRIPTOR, cuda[:GPU] or
  // pinned[:GPU]. A region of a page or more starts on a page.
  Region(const std::string& origin, std::size_t size, std::size_t alignment = 1) : size_(size) {
    detail::check(entry::baton_allocate(origin.c_str(), size, alignment, &block_));
    hold_.reset(block_.hold);
  }

  [[nodiscard]] std::byte* data() const { return hold_ ? block_.data : nullptr; }
  [[nodiscard]] std::size_t size() const { return hold_ ? size_ : 0; }
  [[nodiscard]] std::byte* begin() const { return data(); }
  [[nodiscard]] std::byte* end() const { return data() + size(); }
  template <Item T = std::byte>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(data()), size() / sizeof(T)};
  }

  // Whether the processor can load and store it, as it can all but CUDA's device memory.
  [[nodiscard]] bool addressable() const { return block_.addressable; }
  // The dma-buf that it is part of, or -1, and where in that it starts. The descriptor stays the region's.
  [[nodiscard]] int dma_buf() const { return hold_ ? block_.dma_buf : -1; }
  [[nodiscard]] std::uint64_t dma_buf_offset() const { return block_.dma_buf_offset; }

 private:
  entry::Allocated block_;
  std::size_t size_;
  detail::Held hold_;
};

// Whether data goes `direct` or is staged in main memory, and `why`.
using Route = entry::Route;

// A file or a block device. Any thread may use it.
class Storage {
 public:
  // `flags` are those of open(2), such as O_RDWR | O_CREAT, but not O_APPEND.
  explicit Storage(const std::string& path, int flags = O_RDONLY) {
    entry::Hold* file = nullptr;
    detail::check(entry::baton_open_storage(path.c_str(), flags, &file));
    hold_.reset(file);
  }

  [[nodiscard]] std::uint64_t size() const {
    std::uint64_t bytes = 0;
    detail::check(entry::baton_storage_size(hold_.get(), &bytes));
    return bytes;
  }
  // Makes finished writes durable.
  void sync() const { detail::check(entry::baton_sync_storage(hold_.get())); }

  // For reads into, and writes from, memory of the same origin as this address. Each proves its route if that is new.
  [[nodiscard]] Route route_to(const void* memory) const { return route(memory, false); }
  [[nodiscard]] Route route_from(const void* memory) const { return route(memory, true); }

 private:
  friend class Place;

  [[nodiscard]] Route route(const void* memory, bool writing) const {
    Route found;
    detail::check(entry::baton_find_route(hold_.get(), memory, writing, &found));
    return found;
  }

  detail::Held hold_;
};

// One end of a descriptor. The stride is from the start of a row to that of the next.
class Place : entry::Place {
 public:
  Place(const void* memory, std::size_t row_stride = 0)  // NOLINT(google-explicit-constructor)
      : entry::Place{nullptr, reinterpret_cast<std::uint64_t>(memory), row_stride} {}
  Place(const Storage& storage, std::uint64_t offset, std::size_t row_stride = 0)
      : entry::Place{storage.hold_.get(), offset, row_stride} {
    if (file == nullptr) throw Error(MPI_ERR_ARG, "baton::Place: the storage has been moved from");
  }

 private:
  friend class Chain;
};

// Descriptors that are submitted together. They run in no order, so none may touch what another writes. A Storage must
// live until its chain has been submitted, and memory until the chain has finished.
class Chain {
 public:
  Chain& add(Place to, Place from, std::size_t width, std::size_t rows = 1) {
    descriptors_.push_back({to, from, width, rows});
    return *this;
  }
  void clear() { descriptors_.clear(); }

 private:
  friend class DmaQueue;
  std::vector<entry::Descriptor> descriptors_;
};

enum class Completion : std::uint8_t {
  kPolling,    // waiting spins
  kInterrupt,  // waiting sleeps
};

// What a chain took: its `bursts`, `direct_bytes` and `staged_bytes`, and a `route` that is direct only if all were.
using DmaReport = entry::Report;

// Moves chains between any memory and storage. One thread at a time uses it. Its destructor waits for the bursts in
// flight, and drops the rest.
class DmaQueue {
 public:
  enum class Ticket : std::uint64_t {};

  // `depth` bursts are in flight at once. Further ones start inside these calls.
  explicit DmaQueue(int depth = 16, Completion completion = Completion::kInterrupt) {
    entry::Hold* queue = nullptr;
    detail::check(entry::baton_make_queue(depth, completion == Completion::kPolling, &queue));
    hold_.reset(queue);
  }

  // Starts nothing if a descriptor is bad.
  [[nodiscard]] Ticket submit(const Chain& chain) {
    std::uint64_t ticket = 0;
    detail::check(entry::baton_submit(hold_.get(), chain.descriptors_.data(), chain.descriptors_.size(), &ticket));
    return Ticket{ticket};
  }

  // A ticket is spent once either has given a report, or thrown its chain's error.
  DmaReport wait(Ticket ticket) { return *finish(ticket, true); }
  std::optional<DmaReport> test(Ticket ticket) { return finish(ticket, false); }
  // A chain that has finished, once there is one. Pass it to wait().
  [[nodiscard]] Ticket wait_any() {
    std::uint64_t ticket = 0;
    detail::check(entry::baton_wait_for_any_chain(hold_.get(), &ticket));
    return Ticket{ticket};
  }

  DmaReport run(const Chain& chain) { return wait(submit(chain)); }

 private:
  std::optional<DmaReport> finish(Ticket ticket, bool waiting) {
    bool finished = false;
    DmaReport report;
    detail::check(
        entry::baton_finish_chain(hold_.get(), static_cast<std::uint64_t>(ticket), waiting, &finished, &report));
    return finished ? std::optional(report) : std::nullopt;
  }

  detail::Held hold_;
};

// Memory that a PciDevice can reach for as long as this lives.
class DmaMapping {
 public:
  // What to tell the device.
  [[nodiscard]] std::uint64_t address() const { return address_; }

 private:
  friend class PciDevice;
  DmaMapping(entry::Hold* hold, std::uint64_t address) : hold_(hold), address_(address) {}

  detail::Held hold_;
  std::uint64_t address_;
};

// A device that is bound to vfio-pci, and that the program drives itself. Opening it for the first time resets it, and
// it stays open until the process ends.
class PciDevice {
 public:
  explicit PciDevice(const std::string& address) {
    entry::Hold* device = nullptr;
    detail::check(entry::baton_open_pci_device(address.c_str(), &device, &descriptor_));
    hold_.reset(device);
  }

  template <class Word = std::uint32_t>
  [[nodiscard]] std::span<volatile Word> registers(int bar) const {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    detail::check(entry::baton_map_bar(hold_.get(), bar, &data, &bytes));
    return {reinterpret_cast<volatile Word*>(data), bytes / sizeof(Word)};
  }

  // Whole pages of main memory or of a BAR, which must outlive the result. It turns the device's DMA on.
  [[nodiscard]] DmaMapping map(std::span<std::byte> memory) const {
    entry::Hold* mapping = nullptr;
    std::uint64_t address = 0;
    detail::check(entry::baton_map_for_dma(hold_.get(), memory.data(), memory.size(), &mapping, &address));
    return {mapping, address};
  }

  // VFIO's, for interrupts and the configuration space.
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  detail::Held hold_;
  int descriptor_ = -1;
};

}  // namespace v1
}  // namespace baton
