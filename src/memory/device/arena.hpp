// One stretch of memory from an Origin, as the kernel or a driver gives it.
#pragma once

#include <memory>
#include <string>

#include "memory/device/origin.hpp"
#include "memory/region.hpp"
#include "os/descriptor.hpp"

namespace baton::memory::device {

// What the processor can load and store is Kind::kHost wherever it lies, so that messages need not ask about it.
struct Arena {
  Origin origin;
  Region region;
  os::Descriptor dma_buf;      // of all of it, if it is or can be exported as one
  std::shared_ptr<void> hold;  // gives it back
};

std::size_t page_size();

// Fills in the device that is meant if none was named.
Origin resolve(Origin origin);
// Whether an arena from there serves one block only.
bool is_indivisible(const Origin& origin);
// At least `size` bytes from a resolved origin, but a BAR is all that it is. An Error says what to change.
Arena open_arena(const Origin& origin, std::size_t size);

// Shared and writable, and not inherited by a forked child. Null, with errno set, if the kernel refuses.
std::shared_ptr<void> map_device(int descriptor, std::uint64_t offset, std::size_t size);
// Throws an Error that says how to get access if that is what is missing, and otherwise gives `advice`.
os::Descriptor open_device(const std::string& path, std::string_view advice);

}  // namespace baton::memory::device
