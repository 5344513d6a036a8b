// What Baton keeps inside each of the program's CUDA contexts.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/cuda/allocation.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/cuda/pool.hpp"

namespace baton::memory::cuda {

struct Kernels {
  FunctionHandle copy = nullptr;
  FunctionHandle reduce = nullptr;
  FunctionHandle scale = nullptr;
};

// Found by the driver's id, which a context that was reset does not keep. Never destroyed: the driver frees all that
// it holds along with the context, possibly before Baton ends.
class Context {
 public:
  static Context& of(ContextHandle handle);
  static Context& of(const Allocation& allocation);
  // The one that the CUDA runtime uses. It loads the driver if the program has not.
  static Context& of_device(int device);
  // The calling thread's, or null if it has none or there is no driver.
  static Context* current();

  [[nodiscard]] ContextHandle handle() const { return handle_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] const Uuid& gpu() const { return gpu_; }
  // False once the program has destroyed or reset it.
  [[nodiscard]] bool alive() const;

  Pool& scratch() { return scratch_; }
  Pool& pinned() { return pinned_; }

  // Neither waits for the program's streams, the default one included. Short copies have their own, so that they do
  // not queue behind transfers that run in the background.
  [[nodiscard]] StreamHandle foreground() const { return foreground_; }
  [[nodiscard]] StreamHandle background() const { return background_; }

  // Loaded by the first call. Null if Baton was built without them, or this GPU or driver cannot run them.
  const Kernels* kernels();

 private:
  friend class Event;
  Context(ContextHandle handle, std::uint64_t id);

  ContextHandle handle_;
  std::uint64_t id_;
  int device_ = 0;
  Uuid gpu_{};
  StreamHandle foreground_ = nullptr;
  StreamHandle background_ = nullptr;
  Pool scratch_{*this, Pool::Memory::kDevice};
  Pool pinned_{*this, Pool::Memory::kPinned};
  std::once_flag kernels_loaded_;
  Kernels kernels_;
  std::mutex events_mutex_;
  std::vector<EventHandle> idle_events_;  // as many as were ever in use at once
};

// Makes a context the calling thread's for a scope. While any thread captures a graph, the driver forbids allocating
// and waiting, in case the graph was meant to hold them. Baton's own are no part of a graph, so this lifts the ban.
class Current {
 public:
  explicit Current(const Context& context) {
    check(driver().push_context(context.handle()), "entering a CUDA context");
    find_driver()->exchange_capture_mode(&mode_);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    find_driver()->exchange_capture_mode(&mode_);
    ContextHandle left = nullptr;
    find_driver()->pop_context(&left);
  }

 private:
  CaptureMode mode_ = CaptureMode::kRelaxed;
};

// The point that a stream had been filled to. Made with the context current.
class Event {
 public:
  Event() = default;
  Event(Context& context, StreamHandle stream);
  Event(Event&& other) noexcept : context_(other.context_), handle_(std::exchange(other.handle_, nullptr)) {}
  Event& operator=(Event&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Event();

  // Moves it to the end of a stream. Only an Event that was made from a stream has these two.
  void record(StreamHandle stream, unsigned flags = 0);
  // Has a stream wait for it. The Event may then be moved or destroyed.
  void precede(StreamHandle stream, unsigned flags = 0) const;

  // Both throw if the work before it failed. An empty Event has been reached.
  [[nodiscard]] bool reached() const;
  void wait() const;

 private:
  Context* context_ = nullptr;
  EventHandle handle_ = nullptr;
};

// Exists while one of the program's streams waits for Baton. Freeing and unmapping wait for every stream, and would
// then wait for ever, so they are put off.
class HeldStream {
 public:
  HeldStream() { ++count; }
  HeldStream(const HeldStream&) = delete;
  HeldStream& operator=(const HeldStream&) = delete;
  ~HeldStream() { --count; }

  static bool any() { return count != 0; }
  // Drops `owner` now if there is none, and otherwise in the first later call that finds none.
  static void drop_when_none(std::shared_ptr<const void> owner);

 private:
  static inline std::atomic<std::size_t> count{0};
};

// Device memory on the same GPU as a device address. Other processes can map it.
inline Block scratch_beside(const void* address, std::size_t size) {
  return Context::of(device_allocation_at(address)).scratch().take(size);
}

}  // namespace baton::memory::cuda
