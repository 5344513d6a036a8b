// Does reads, writes and other slow work while the caller does other things.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace baton::memory::dma {

// A place in a file.
using Offset = std::int64_t;

enum class Direction : std::uint8_t { kRead, kWrite };

class Task {
 public:
  // Returns when it is finished.
  virtual void run() noexcept = 0;

 protected:
  ~Task() = default;
};

// Adjacent bytes of a file, and the memory that they go to or come from.
class Io : public Task {
 public:
  void run() noexcept override;
  // Takes the result of one system call, a count or minus an errno. Returns whether that has finished it.
  bool note(std::int64_t result);

  // Called around each system call that moves data, on any thread.
  virtual void asking() {}
  virtual void answered(std::size_t /*bytes*/) {}

  int descriptor = -1;
  Direction direction = Direction::kRead;
  bool cached = true;  // false with O_DIRECT
  Offset offset = 0;
  std::span<std::byte> memory;
  std::span<iovec> pieces;  // if not empty, in place of `memory`; they are used up
  std::size_t moved = 0;    // in the end, less than all only after an error or at the end of the file
  int error = 0;

 protected:
  ~Io() = default;
};

// One thread at a time uses it. Whatever it is given must be reaped before either goes.
class Mover {
 public:
  // The kernel has up to `depth` Ios at once. Threads are started on need.
  Mover(unsigned depth, unsigned most_threads);
  Mover(const Mover&) = delete;
  Mover& operator=(const Mover&) = delete;
  ~Mover();

  // On io_uring from the next submit() on, or on a thread where that is denied. Neither takes it if it throws.
  void add(Io& io);
  void add_to_threads(Task& task);
  void submit();
  // Something that has finished, or null. What is left may need another submit().
  Task* reap();

  // Returns once there may be something to reap.
  void sleep();
  // The same, or once wake() has been called or the time is over.
  void sleep_until_woken(int milliseconds);
  // Any thread may call it.
  void wake();

 private:
  class Ring;
  class Threads;

  bool has_ring();

  unsigned depth_;
  bool tried_ring_ = false;
  std::unique_ptr<Ring> ring_;
  std::unique_ptr<Threads> threads_;
};

}  // namespace baton::memory::dma
