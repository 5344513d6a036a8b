#include "message/tasks.hpp"

#include <algorithm>
#include <utility>

namespace baton::message {

void Tasks::add(os::Ref<Task> task) {
  const os::Guard guard(lock_);
  task->running_.store(false, std::memory_order_release);
  tasks_.push_back(std::move(task));
  any_ = true;
}

Step Tasks::advance(Effort effort) {
  Step overall = Step::kIdle;
  std::size_t position = 0;
  while (const os::Ref<Task> task = at(position)) {
    ++position;
    if (task->running_.exchange(true, std::memory_order_acquire)) {
      overall = std::max(overall, Step::kPolling);  // whoever runs it may be about to stop polling
      continue;
    }
    const Step step = task->advance(effort);
    overall = std::max(overall, std::min(step, Step::kProgressed));
    if (step == Step::kFinished) {
      remove(*task);
      --position;
    } else {
      task->running_.store(false, std::memory_order_release);
    }
  }
  return overall;
}

os::Ref<Task> Tasks::at(std::size_t position) {
  const os::Guard guard(lock_);
  return position < tasks_.size() ? tasks_[position] : os::Ref<Task>();
}

void Tasks::remove(const Task& task) {
  const os::Guard guard(lock_);
  tasks_.erase(std::find_if(tasks_.begin(), tasks_.end(), [&](const auto& other) { return other.get() == &task; }));
  any_ = !tasks_.empty();
}

}  // namespace baton::message
