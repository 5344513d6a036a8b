#include "memory/dma/mover.hpp"

#include <liburing.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "os/descriptor.hpp"
#include "os/error.hpp"
#include "os/settings.hpp"
#include "os/thread.hpp"

namespace baton::memory::dma {
namespace {

os::Setting use_ring("BATON_IO_URING", os::Setting::Type::kSwitch, "on",
                     "Nonblocking file access and DMA queues use io_uring where it is allowed, and otherwise threads.");

// What to ask of the kernel next, if there are no pieces.
iovec rest_of(const Io& io) {
  constexpr std::size_t kMostAtOnce = 1 << 30;
  return {io.memory.data() + io.moved, std::min(io.memory.size() - io.moved, kMostAtOnce)};
}

}  // namespace

bool Io::note(std::int64_t result) {
  if (result == -EINTR || result == -EAGAIN) return false;
  if (result < 0) error = static_cast<int>(-result);
  if (result == 0 && direction == Direction::kWrite) error = EIO;
  if (result <= 0) return true;

  std::size_t bytes = result;
  answered(bytes);
  moved += bytes;
  if (pieces.empty()) return moved == memory.size();
  for (; !pieces.empty() && bytes >= pieces[0].iov_len; pieces = pieces.subspan(1)) bytes -= pieces[0].iov_len;
  if (pieces.empty()) return true;
  pieces[0] = {static_cast<std::byte*>(pieces[0].iov_base) + bytes, pieces[0].iov_len - bytes};
  return false;
}

void Io::run() noexcept {
  const bool reading = direction == Direction::kRead;
  for (ssize_t result = 0;;) {
    const auto at = static_cast<off_t>(offset + moved);
    asking();
    if (pieces.empty()) {
      const auto [data, size] = rest_of(*this);
      result = reading ? pread(descriptor, data, size, at) : pwrite(descriptor, data, size, at);
    } else {
      result = (reading ? preadv : pwritev)(descriptor, pieces.data(), static_cast<int>(pieces.size()), at);
    }
    if (note(result < 0 ? -errno : result)) return;
  }
}

class Mover::Ring {
 public:
  explicit Ring(unsigned depth) : depth_(depth), made_(io_uring_queue_init(depth, &ring_, 0) == 0) {}
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() {
    if (made_) io_uring_queue_exit(&ring_);
  }

  // Kernels before 5.12 lack operations or mishandle signals, and a filter may allow one system call but not the other.
  [[nodiscard]] bool works() const {
    return made_ && (ring_.features & IORING_FEAT_NATIVE_WORKERS) != 0 &&
           io_uring_enter(ring_.ring_fd, 0, 0, 0, nullptr) >= 0;
  }
  [[nodiscard]] int descriptor() const { return ring_.ring_fd; }
  [[nodiscard]] bool holds_back() const { return io_uring_sq_ready(&ring_) != 0; }

  void add(Io& io) { waiting_.push_back(&io); }

  // What the kernel does not take now stays in the ring for the next call.
  void submit() {
    for (; in_flight_ < depth_ && !waiting_.empty(); ++in_flight_, waiting_.pop_front()) prepare(*waiting_.front());
    if (holds_back()) io_uring_submit(&ring_);
  }

  void sleep() {
    io_uring_cqe* entry = nullptr;
    io_uring_wait_cqe(&ring_, &entry);
  }

  Io* reap() {
    for (io_uring_cqe* entry = nullptr; in_flight_ != 0 && io_uring_peek_cqe(&ring_, &entry) == 0;) {
      auto* io = static_cast<Io*>(io_uring_cqe_get_data(entry));
      const int result = entry->res;
      io_uring_cqe_seen(&ring_, entry);
      --in_flight_;
      // The kernel cancels what a thread has submitted when that thread exits.
      if (result != -ECANCELED && io->note(result)) return io;
      waiting_.push_front(io);
    }
    return nullptr;
  }

 private:
  // The kernel would otherwise copy cached data before the submission returns.
  static constexpr std::size_t kLeastForWorker = 128 << 10;

  void prepare(Io& io) {
    const bool reading = io.direction == Direction::kRead;
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    std::size_t bytes = 0;
    io.asking();
    if (io.pieces.empty()) {
      const iovec rest = rest_of(io);
      bytes = rest.iov_len;
      io_uring_prep_rw(reading ? IORING_OP_READ : IORING_OP_WRITE, entry, io.descriptor, rest.iov_base, bytes,
                       io.offset + io.moved);
    } else {
      for (const iovec& piece : io.pieces) bytes += piece.iov_len;
      io_uring_prep_rw(reading ? IORING_OP_READV : IORING_OP_WRITEV, entry, io.descriptor, io.pieces.data(),
                       io.pieces.size(), io.offset + io.moved);
    }
    io_uring_sqe_set_data(entry, &io);
    if (io.cached && bytes >= kLeastForWorker) io_uring_sqe_set_flags(entry, IOSQE_ASYNC);
  }

  unsigned depth_;
  io_uring ring_{};
  bool made_;
  unsigned in_flight_ = 0;
  std::deque<Io*> waiting_;
};

// They never touch the engine.
class Mover::Threads {
 public:
  explicit Threads(unsigned most) : most_(most), bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!bell_) fail_with_errno("cannot make an eventfd");
    threads_.reserve(most);
  }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() {
    {
      const std::lock_guard lock(mutex_);
      ending_ = true;
    }
    work_came_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] int bell() const { return bell_.get(); }
  [[nodiscard]] bool has_work() const { return added_ != 0; }

  void add(Task& task) {
    {
      const std::lock_guard lock(mutex_);
      if (idle_ <= waiting_.size() && threads_.size() < most_) add_thread();
      waiting_.push_back(&task);
    }
    ++added_;
    work_came_.notify_one();
  }

  Task* reap() {
    if (unreaped_.load(std::memory_order_relaxed) == 0) return nullptr;
    const std::lock_guard lock(mutex_);
    Task* task = finished_.front();
    finished_.pop_front();
    --unreaped_;
    --added_;
    return task;
  }

 private:
  void add_thread() {
    try {
      threads_.push_back(os::start_thread("baton-mover", [this] { work(); }));
    } catch (const std::system_error&) {
      if (threads_.empty()) throw;
    }
  }

  // A task's node moves from list to list, so that nothing here can fail.
  void work() {
    std::list<Task*> own;
    for (std::unique_lock lock(mutex_);;) {
      ++idle_;
      work_came_.wait(lock, [&] { return ending_ || !waiting_.empty(); });
      --idle_;
      if (ending_) return;
      own.splice(own.end(), waiting_, waiting_.begin());
      lock.unlock();
      own.front()->run();
      lock.lock();
      finished_.splice(finished_.end(), own);
      if (unreaped_++ == 0) eventfd_write(bell(), 1);
    }
  }

  unsigned most_;
  os::Descriptor bell_;
  std::vector<std::thread> threads_;
  std::size_t added_ = 0;  // and not yet reaped
  std::mutex mutex_;
  std::condition_variable work_came_;
  std::list<Task*> waiting_;
  std::list<Task*> finished_;
  std::atomic<std::size_t> unreaped_{0};  // the length of finished_
  std::size_t idle_ = 0;
  bool ending_ = false;
};

Mover::Mover(unsigned depth, unsigned most_threads)
    : depth_(depth), threads_(std::make_unique<Threads>(most_threads)) {}
Mover::~Mover() = default;

bool Mover::has_ring() {
  if (!std::exchange(tried_ring_, true) && use_ring.on()) {
    if (auto ring = std::make_unique<Ring>(depth_); ring->works()) ring_ = std::move(ring);
  }
  return ring_ != nullptr;
}

void Mover::add(Io& io) { has_ring() ? ring_->add(io) : threads_->add(io); }
void Mover::add_to_threads(Task& task) { threads_->add(task); }

void Mover::submit() {
  if (ring_) ring_->submit();
}

Task* Mover::reap() {
  if (Io* io = ring_ ? ring_->reap() : nullptr) return io;
  return threads_->reap();
}

void Mover::sleep() {
  if (ring_ && !ring_->holds_back() && !threads_->has_work()) return ring_->sleep();  // it wakes sooner than poll()
  sleep_until_woken(-1);
}

void Mover::sleep_until_woken(int milliseconds) {
  std::array<pollfd, 2> watched{{{threads_->bell(), POLLIN, 0}, {ring_ ? ring_->descriptor() : -1, POLLIN, 0}}};
  poll(watched.data(), watched.size(), ring_ && ring_->holds_back() ? 1 : milliseconds);
  eventfd_t rung = 0;
  if (watched[0].revents != 0) eventfd_read(threads_->bell(), &rung);
}

void Mover::wake() { eventfd_write(threads_->bell(), 1); }

}  // namespace baton::memory::dma
