#include "memory/cuda/sharing.hpp"

#include <unistd.h>

#include <algorithm>

#include "os/clock.hpp"
#include "os/settings.hpp"

namespace baton::memory::cuda {
namespace {

os::Setting most_mappings("BATON_GPU_MAPPINGS", os::Setting::Type::kNumber, "64",
                          "Device allocations that a rank keeps mapped in each peer. 0 turns CUDA IPC off.");

os::Counter maps("gpu_maps", "Device allocations of peers that this rank mapped.");
os::Counter unmaps("gpu_unmaps", "Mappings of peers' device memory that this rank closed.");

// Process ids alone repeat between containers.
std::uint64_t this_process() {
  static const std::uint64_t kName = static_cast<std::uint64_t>(os::now()) << 22 | getpid();
  return kName;
}

}  // namespace

Exported Exports::add(const Array& array, std::vector<std::uint64_t>& gone) {
  Exported exported{.process = this_process(), .gpu = array.context->gpu(), .view = {}};
  const Allocation& allocation = array.allocation;
  if (!allocation.shareable || array.view.tree != nullptr || most_mappings.number() == 0) return exported;

  auto found =
      std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.id == allocation.id; });
  if (found == entries_.end()) {
    drop_freed(gone);  // this one may lie where one of them lay
    Entry entry{allocation.id, allocation.start, {}};
    const Current current(*array.context);
    if (driver().export_memory(&entry.handle, entry.start) != Result::kSuccess) return exported;
    if (std::ssize(entries_) >= most_mappings.number()) {
      gone.push_back(entries_.back().id);
      entries_.pop_back();
    }
    found = entries_.insert(entries_.end(), entry);
  }
  std::rotate(entries_.begin(), found, std::next(found));
  exported.id = allocation.id;
  exported.handle = entries_.front().handle;
  exported.start = allocation.start;
  exported.view = array.view;
  return exported;
}

void Exports::drop_freed(std::vector<std::uint64_t>& gone) {
  std::erase_if(entries_, [&](const Entry& entry) {
    const bool freed = allocation_at(entry.start).id != entry.id;
    if (freed) gone.push_back(entry.id);
    return freed;
  });
}

Import::Import(Context& context, const Exported& exported) : context_(context), id_(exported.id) {
  if (exported.process == this_process()) {
    if (allocation_at(exported.start).context == context.handle()) start_ = exported.start;
    return;
  }
  const Current current(context);
  void* start = nullptr;
  mapped_ = driver().import_memory(&start, exported.handle, kEnablePeerAccess) == Result::kSuccess;
  if (!mapped_) return;
  start_ = static_cast<std::byte*>(start);
  maps.add();
}

Import::~Import() {
  const Driver& calls = *find_driver();
  if (!mapped_ || !context_.alive() || calls.push_context(context_.handle()) != Result::kSuccess) return;
  calls.close_import(start_);
  ContextHandle left = nullptr;
  calls.pop_context(&left);
  unmaps.add();
}

std::optional<Array> Import::array(const Exported& exported) const {
  if (start_ == nullptr) return std::nullopt;
  Array array{&context_, {}, exported.view, nullptr};
  array.view.first = start_ + (exported.view.first - exported.start);
  return array;
}

std::shared_ptr<const Import> Imports::open(Context& context, const Exported& exported) {
  for (const auto& import : open_) {
    if (import->is(exported.id) && import->is_in(context)) return import;
  }
  tidy();
  return open_.emplace_back(std::make_shared<const Import>(context, exported));
}

void Imports::close(std::uint64_t id) {
  const auto first = std::partition(open_.begin(), open_.end(), [&](const auto& import) { return !import->is(id); });
  closing_.insert(closing_.end(), first, open_.end());
  open_.erase(first, open_.end());
  tidy();
}

void Imports::tidy() {
  if (!HeldStream::any()) std::erase_if(closing_, [](const auto& import) { return import.use_count() == 1; });
}

}  // namespace baton::memory::cuda
