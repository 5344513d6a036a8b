// Regions, storage and DMA queues of the C++ API.
#include <baton/device_entry.hpp>

#include "api/cpp/boundary.hpp"
#include "api/mpi/runtime.hpp"
#include "memory/device/vfio.hpp"
#include "memory/dma/queue.hpp"

namespace baton::entry {

struct Hold {
  std::shared_ptr<void> object;
};

namespace {

namespace device = memory::device;
namespace dma = memory::dma;

template <class Object>
Object& object_of(const Hold* hold) {
  if (hold == nullptr) mpi::reject(MPI_ERR_ARG, "the object has been moved from");
  return *static_cast<Object*>(hold->object.get());
}

dma::End end_of(const Place& place) {
  return {place.file != nullptr ? std::static_pointer_cast<dma::File>(place.file->object) : nullptr, place.at,
          place.stride};
}

}  // namespace

void baton_release(Hold* hold) { delete hold; }

int baton_allocate(const char* origin, std::size_t bytes, std::size_t alignment, Allocated* result) {
  return guarded("baton::Region", [&] {
    mpi::require_running();
    const device::Block block = device::allocate(device::Origin::parse(origin), bytes, alignment);
    const auto arena = device::arena_at(block.get());
    *result = {new Hold{block}, block.get(), arena->region.kind == memory::Kind::kHost,
               arena->dma_buf ? arena->dma_buf.get() : -1,
               static_cast<std::uint64_t>(block.get() - arena->region.data)};
  });
}

int baton_open_storage(const char* path, int flags, Hold** file) {
  return guarded("baton::Storage", [&] {
    mpi::require_running();
    *file = new Hold{dma::File::open(path, flags)};
  });
}

int baton_storage_size(const Hold* file, std::uint64_t* bytes) {
  return guarded("baton::Storage::size", [&] { *bytes = object_of<dma::File>(file).size(); });
}

int baton_sync_storage(const Hold* file) {
  return guarded("baton::Storage::sync", [&] { object_of<dma::File>(file).sync(); });
}

int baton_find_route(const Hold* file, const void* memory, bool writing, Route* route) {
  return guarded(writing ? "baton::Storage::route_from" : "baton::Storage::route_to", [&] {
    const device::Route found =
        object_of<dma::File>(file).route(dma::Site::of(static_cast<const std::byte*>(memory), 1),
                                         writing ? dma::Direction::kWrite : dma::Direction::kRead);
    *route = {found.direct, found.why};
  });
}

int baton_make_queue(int depth, bool polling, Hold** queue) {
  return guarded("baton::DmaQueue", [&] {
    mpi::require_running();
    *queue = new Hold{
        std::make_shared<dma::Queue>(depth, polling ? dma::Completion::kPolling : dma::Completion::kInterrupt)};
  });
}

int baton_submit(const Hold* queue, const Descriptor* chain, std::size_t count, std::uint64_t* ticket) {
  return guarded("baton::DmaQueue::submit", [&] {
    dma::Chain merged;
    for (const auto& [to, from, width, rows] : std::span(chain, count))
      merged.add({end_of(to), end_of(from), width, rows});
    *ticket = object_of<dma::Queue>(queue).submit(std::move(merged));
  });
}

int baton_finish_chain(const Hold* queue, std::uint64_t ticket, bool waiting, bool* finished, Report* report) {
  return guarded(waiting ? "baton::DmaQueue::wait" : "baton::DmaQueue::test", [&] {
    auto& chains = object_of<dma::Queue>(queue);
    const std::optional<dma::Report> done = waiting ? chains.wait(ticket) : chains.test(ticket);
    *finished = done.has_value();
    if (done) *report = {done->bursts, done->direct_bytes, done->staged_bytes, {done->route.direct, done->route.why}};
  });
}

int baton_wait_for_any_chain(const Hold* queue, std::uint64_t* ticket) {
  return guarded("baton::DmaQueue::wait_any", [&] { *ticket = object_of<dma::Queue>(queue).wait_any(); });
}

int baton_open_pci_device(const char* address, Hold** device, int* descriptor) {
  return guarded("baton::PciDevice", [&] {
    mpi::require_running();
    device::Vfio& opened = device::Vfio::of(device::pci_address(address));
    *descriptor = opened.descriptor();
    *device = new Hold{{std::shared_ptr<void>(), &opened}};  // it has no owner, and stays
  });
}

int baton_map_bar(const Hold* device, int bar, std::byte** data, std::size_t* bytes) {
  return guarded("baton::PciDevice::registers", [&] {
    const std::span<std::byte> mapped = object_of<device::Vfio>(device).bar(bar);
    *data = mapped.data();
    *bytes = mapped.size();
  });
}

int baton_map_for_dma(const Hold* device, void* data, std::size_t bytes, Hold** mapping, std::uint64_t* address) {
  return guarded("baton::PciDevice::map", [&] {
    auto& opened = object_of<device::Vfio>(device);
    const std::uint64_t mapped = *address = opened.map_for_dma({static_cast<std::byte*>(data), bytes});
    std::shared_ptr<void> owner(data, [&opened, mapped, bytes](void* /*data*/) { opened.unmap(mapped, bytes); });
    *mapping = new Hold{std::move(owner)};
  });
}

}  // namespace baton::entry
