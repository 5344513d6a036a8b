#include "memory/dma/queue.hpp"

#include <sched.h>

#include <algorithm>

#include "memory/dma/burst.hpp"
#include "os/error.hpp"
#include "os/settings.hpp"

namespace baton::memory::dma {
namespace {

using Engine = Burst::Engine;

constexpr int kMostThreads = 8;
constexpr std::size_t kMostBounces = 16;
// Waking a thread takes as long as copying this much.
constexpr std::size_t kLeastForThread = 256 << 10;

os::Counter direct_bytes("dma_bytes_direct", "Bytes that DMA queues moved with no buffer between.");
os::Counter staged_bytes("dma_bytes_staged", "Bytes that DMA queues moved through a buffer in main memory.");

int checked_depth(int depth) {
  if (depth < 1 || depth > Queue::kDeepest) {
    fail(Cause::kArgument, "the depth is {}, but must be from 1 to {}", depth, Queue::kDeepest);
  }
  return depth;
}

}  // namespace

struct Queue::Slot final : Burst {
  Job* job = nullptr;
};

Queue::Queue(int depth, Completion completion)
    : depth_(checked_depth(depth)), completion_(completion), mover_(depth, std::min(depth, kMostThreads)) {
  idle_.reserve(depth_);  // so that keeping track of a burst in flight cannot fail
  on_gpu_.reserve(depth_);
  idle_bounces_.reserve(kMostBounces);
}

Queue::~Queue() {  // NOLINT(bugprone-exception-escape): only if a few bytes cannot be allocated
  uncut_.clear();
  while (idle_.size() < slots_.size()) {
    if (!progress()) pause();
  }
}

Queue::Ticket Queue::submit(Chain chain) {
  const Ticket ticket = ++last_ticket_;
  Job& job = jobs_.emplace_hint(jobs_.end(), ticket, Job{ticket, std::move(chain)})->second;
  if (job.chain.done()) {
    finished_.insert(ticket);
  } else {
    uncut_.push_back(&job);
    start_bursts();
  }
  return ticket;
}

std::optional<Report> Queue::test(Ticket ticket) {
  require_unspent(ticket);
  if (!finished_.contains(ticket)) progress();
  return finished_.contains(ticket) ? std::optional(spend(ticket)) : std::nullopt;
}

Report Queue::wait(Ticket ticket) {
  require_unspent(ticket);
  while (!finished_.contains(ticket)) {
    if (!progress()) pause();
  }
  return spend(ticket);
}

Queue::Ticket Queue::wait_any() {
  if (jobs_.empty()) fail(Cause::kArgument, "the queue has no chain to wait for");
  while (finished_.empty()) {
    if (!progress()) pause();
  }
  return *finished_.begin();
}

void Queue::require_unspent(Ticket ticket) const {
  if (!jobs_.contains(ticket)) fail(Cause::kArgument, "ticket {} is not this queue's, or has been spent", ticket);
}

Report Queue::spend(Ticket ticket) {
  finished_.erase(ticket);
  const auto node = jobs_.extract(ticket);
  if (node.mapped().failure) std::rethrow_exception(node.mapped().failure);
  return node.mapped().report;
}

// Returns whether a burst has finished.
bool Queue::progress() {
  std::size_t reaped = 0;
  for (Task* task = nullptr; reaped < depth_ && (task = mover_.reap()) != nullptr; ++reaped) {
    Slot& slot = *static_cast<Slot*>(task);
    const bool slow = slot.bounces();
    finish(slot);
    if (slow) start_bursts();  // the drive must not run dry while the next bounce buffer is drained
  }
  reaped += std::erase_if(on_gpu_, [this](Slot* slot) {
    const bool landed = slot->landed();
    if (landed) finish(*slot);
    return landed;
  });
  const std::size_t finished = finished_.size();
  start_bursts();
  return reaped != 0 || finished_.size() != finished;
}

void Queue::pause() {
  constexpr int kFailedGpuIsNoticedWithin = 100;  // milliseconds: it gives no signal
  if (completion_ == Completion::kPolling) {
    sched_yield();  // a copying thread may need this core
  } else if (on_gpu_.empty()) {
    mover_.sleep();
  } else {
    mover_.sleep_until_woken(kFailedGpuIsNoticedWithin);
  }
}

void Queue::start_bursts() {
  while (!uncut_.empty() && slots_.size() - idle_.size() < depth_ && bouncing_ < kMostBounces) {
    if (idle_.empty()) idle_.push_back(slots_.emplace_back(std::make_unique<Slot>()).get());
    Slot& slot = *idle_.back();
    Job& job = *uncut_.front();
    slot.job = &job;
    idle_.pop_back();
    ++job.in_flight;
    std::exception_ptr failure;
    try {
      slot.cut(job.chain);
      if (job.chain.done()) uncut_.pop_front();
      if (start(slot)) continue;
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    finish(slot, failure);
  }
  mover_.submit();
}

// Returns false if it has finished already.
bool Queue::start(Slot& slot) {
  if (slot.engine() == Engine::kKernel) {
    slot.prepare(slot.bounces() ? take_bounce(slot) : nullptr);
    mover_.add(slot);
    if (slot.bounces()) mover_.submit();  // it moves while the next bounce buffer is filled
  } else if (slot.engine() == Engine::kCuda) {
    slot.launch(completion_ == Completion::kInterrupt ? &mover_ : nullptr);
    on_gpu_.push_back(&slot);
  } else if (slot.engine() == Engine::kCuFile || slot.bytes() >= kLeastForThread) {
    mover_.add_to_threads(slot);
  } else {
    slot.run();
    return false;
  }
  return true;
}

// A GPU's context keeps its own pinned memory for reuse.
device::Block Queue::take_bounce(const Burst& burst) {
  device::Block bounce;
  if (burst.gpu() != nullptr || idle_bounces_.empty()) {
    bounce = host_pages(Burst::kMostStaged, burst.gpu());
  } else {
    bounce = std::move(idle_bounces_.back());
    idle_bounces_.pop_back();
  }
  ++bouncing_;
  return bounce;
}

void Queue::finish(Slot& slot, std::exception_ptr failure) {
  Job& job = *slot.job;
  try {
    if (!failure) slot.finish();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (device::Block bounce = slot.release_bounce()) {
    --bouncing_;
    if (slot.gpu() == nullptr) idle_bounces_.push_back(std::move(bounce));
  }
  idle_.push_back(&slot);

  if (!failure) {
    const bool direct = slot.route().direct;
    if (job.report.route.direct) job.report.route = slot.route();
    (direct ? job.report.direct_bytes : job.report.staged_bytes) += slot.bytes();
    (direct ? direct_bytes : staged_bytes).add(slot.bytes());
    ++job.report.bursts;
  } else if (!job.failure) {
    job.failure = std::move(failure);
    job.chain.skip_rest();
    std::erase(uncut_, &job);
  }
  if (--job.in_flight == 0 && job.chain.done()) finished_.insert(job.ticket);
}

}  // namespace baton::memory::dma
