#include "os/lock.hpp"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>

#include "os/clock.hpp"

namespace baton::os {
namespace {

long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

std::atomic<void*> first_thread{nullptr};  // keeps its value after the owner is deposed
std::mutex handover;

}  // namespace

void prepare_for_threads() { membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED); }

bool detail::own_or_share() {
  void* const self = __builtin_thread_pointer();
  // A deposed owner with a Section still open carries on alone: the newcomer is waiting for that Section.
  if (first_thread.load(std::memory_order_relaxed) == self && ownership.depth.load(std::memory_order_relaxed) > 0) {
    return false;
  }
  const std::lock_guard guard(handover);
  if (threads_share_engine()) return false;
  if (first_thread.load(std::memory_order_relaxed) == nullptr) {
    const long commands = membarrier(MEMBARRIER_CMD_QUERY);
    if (commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0) {
      first_thread.store(self, std::memory_order_relaxed);
      ownership.owner.store(self, std::memory_order_relaxed);
      ownership.depth.store(1, std::memory_order_relaxed);
      return true;
    }
  } else {
    prepare_for_threads();
    ownership.owner.store(nullptr, std::memory_order_seq_cst);
    membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    while (ownership.depth.load(std::memory_order_acquire) != 0) sched_yield();
  }
  ownership.shared.store(true, std::memory_order_release);
  return false;
}

void Lock::take() {
  constexpr int kSpinsBeforeYielding = 200;
  for (int spins = 0; !try_take(); ++spins) {
    if (spins < kSpinsBeforeYielding) {
      relax();
    } else {
      sched_yield();
    }
  }
}

}  // namespace baton::os
