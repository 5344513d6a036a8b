#include "memory/dma/site.hpp"

#include <cstdlib>

#include "memory/copy.hpp"
#include "memory/cuda/copy.hpp"
#include "memory/driver_watch.hpp"
#include "os/error.hpp"
#include "os/mapping.hpp"

namespace baton::memory::dma {
namespace {

device::Block pages_from(cuda::Pool& pool, std::size_t size) {
  const auto block = std::make_shared<cuda::Block>(pool.take(size + device::page_size()));
  return {block, block->data() + -reinterpret_cast<std::uintptr_t>(block->data()) % device::page_size()};
}

bool is_pinned(const std::byte* data, std::size_t size) {
  return !all_memory_is_host() && driver_is_loaded() && cuda::find_driver()->missing() == nullptr &&
         cuda::is_pinned(data, size);
}

}  // namespace

Site Site::of(const std::byte* data, std::size_t size) {
  Site site{device::arena_at(data), nullptr, false, {}};
  if (site.arena) {
    site.extent = {site.arena->region.data, site.arena->region.size};
    if (!site.holds(data, size)) {
      fail(Cause::kBuffer, "{} bytes at {} go beyond the end of their {} memory", size, static_cast<const void*>(data),
           site.name());
    }
  }
  if (kind_of(data) == Kind::kDevice) {
    const cuda::Array array = cuda::Array::of(data, size);
    site.gpu = array.context;
    site.extent = {array.allocation.start, array.allocation.size};
  } else if (is_pinned(data, size)) {
    const cuda::Allocation allocation = cuda::allocation_at(data);
    site.pinned = true;
    site.extent = {allocation.start, allocation.size};
  }
  return site;
}

bool Site::holds(const std::byte* data, std::size_t size) const {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(extent.data());
  return offset < extent.size() && size <= extent.size() - offset;
}

std::string Site::name() const { return arena ? arena->origin.name() : gpu != nullptr ? "cuda" : "main memory"; }

void Site::load(const std::byte* from, std::span<std::byte> to) const {
  if (gpu == nullptr) return copy(to.data(), from, to.size());
  cuda::download(cuda::Array::of(from, to.size()), 0, to);
}

void Site::store(std::span<const std::byte> from, std::byte* to) const {
  if (gpu == nullptr) return copy(to, from.data(), from.size());
  cuda::upload(from, cuda::Array::of(to, from.size()), 0);
}

device::Block Site::scratch(std::size_t size) const {
  if (gpu == nullptr) return device::spare_beside(*arena, size);
  try {
    return pages_from(gpu->scratch(), size);
  } catch (const Error& error) {
    if (error.cause() != Cause::kNoMemory) throw;
    return nullptr;
  }
}

device::Block host_pages(std::size_t size, cuda::Context* gpu) {
  if (gpu != nullptr) return pages_from(gpu->pinned(), size);
  void* pages = std::aligned_alloc(device::page_size(), os::round_up(size, device::page_size()));
  if (pages == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(pages), std::free};
}

}  // namespace baton::memory::dma
