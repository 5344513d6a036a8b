#include "memory/cuda/context.hpp"

#include <map>

#include "memory/cuda/image.hpp"
#include "os/error.hpp"
#include "os/settings.hpp"

namespace baton::memory::cuda {
namespace {

os::Setting use_kernels("BATON_GPU_KERNELS", os::Setting::Type::kSwitch, "on",
                        "Pack and reduce device memory with kernels. When off, use plain copies and the processor.");

struct Registry {
  std::mutex mutex;
  std::map<std::uint64_t, Context*> by_id;
  std::map<int, ContextHandle> primaries;
  std::vector<std::shared_ptr<const void>> put_off;
};

Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

}  // namespace

Context::Context(ContextHandle handle, std::uint64_t id) : handle_(handle), id_(id) {
  const Current current(*this);
  check(driver().context_device(&device_), "identifying the GPU");
  check(driver().device_uuid(&gpu_, device_), "identifying the GPU");
  for (StreamHandle* stream : {&foreground_, &background_}) {
    check(driver().create_stream(stream, kStreamNonBlocking, kHighestPriority), "creating a CUDA stream");
  }
}

Context& Context::of(ContextHandle handle) {
  std::uint64_t id = 0;
  check(driver().context_id(handle, &id), "identifying a CUDA context");
  const std::lock_guard guard(registry().mutex);
  Context*& known = registry().by_id[id];
  if (known == nullptr) known = new Context(handle, id);
  return *known;
}

Context& Context::of(const Allocation& allocation) {
  return allocation.context != nullptr ? of(allocation.context) : of_device(allocation.device);
}

Context& Context::of_device(int device) {
  std::unique_lock guard(registry().mutex);
  ContextHandle& primary = registry().primaries[device];
  if (primary == nullptr) {
    int count = 0;
    check(open_driver().device_count(&count), "counting the GPUs");
    if (device < 0 || device >= count) fail(Cause::kArgument, "there is no GPU {}: CUDA sees {}", device, count);
    check(driver().retain_primary_context(&primary, device), "opening the GPU");
  }
  ContextHandle handle = primary;
  guard.unlock();
  return of(handle);
}

Context* Context::current() {
  const Driver* found = find_driver();
  ContextHandle handle = nullptr;
  std::uint64_t id = 0;
  const bool usable = found != nullptr && found->missing() == nullptr &&
                      found->current_context(&handle) == Result::kSuccess && handle != nullptr &&
                      found->context_id(handle, &id) == Result::kSuccess;
  return usable ? &of(handle) : nullptr;
}

bool Context::alive() const {
  std::uint64_t id = 0;
  return find_driver()->context_id(handle_, &id) == Result::kSuccess && id == id_;
}

const Kernels* Context::kernels() {
  std::call_once(kernels_loaded_, [this] {
    if (kernel_image() == nullptr || !use_kernels.on()) return;
    const Current current(*this);
    ModuleHandle module = nullptr;
    Kernels found;
    if (driver().load_module(&module, kernel_image()) == Result::kSuccess &&
        driver().find_function(&found.copy, module, "baton_copy") == Result::kSuccess &&
        driver().find_function(&found.reduce, module, "baton_reduce") == Result::kSuccess &&
        driver().find_function(&found.scale, module, "baton_scale") == Result::kSuccess) {
      kernels_ = found;
    }
  });
  return kernels_.copy != nullptr ? &kernels_ : nullptr;
}

Event::Event(Context& context, StreamHandle stream) : Event() {
  context_ = &context;
  {
    const std::lock_guard guard(context.events_mutex_);
    if (!context.idle_events_.empty()) {
      handle_ = context.idle_events_.back();
      context.idle_events_.pop_back();
    }
  }
  if (handle_ == nullptr) check(driver().create_event(&handle_, kEventWithoutTiming), "creating a CUDA event");
  record(stream);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes what the handle stands for
void Event::record(StreamHandle stream, unsigned flags) {
  check(driver().record_event(handle_, stream, flags), "recording a CUDA event");
}

void Event::precede(StreamHandle stream, unsigned flags) const {
  check(driver().wait_for_event(stream, handle_, flags), "making a CUDA stream wait for another");
}

Event::~Event() {
  if (handle_ == nullptr) return;
  const std::lock_guard guard(context_->events_mutex_);
  context_->idle_events_.push_back(handle_);
}

bool Event::reached() const {
  if (handle_ == nullptr) return true;
  const Result result = driver().query_event(handle_);
  if (result == Result::kNotReady) return false;
  check(result, "copying device memory");
  return true;
}

void Event::wait() const {
  if (handle_ != nullptr) check(driver().synchronize_event(handle_), "copying device memory");
}

void HeldStream::drop_when_none(std::shared_ptr<const void> owner) {
  std::vector<std::shared_ptr<const void>> dropped;  // after the lock has gone
  const std::lock_guard guard(registry().mutex);
  registry().put_off.push_back(std::move(owner));
  if (!any()) dropped.swap(registry().put_off);
}

}  // namespace baton::memory::cuda
