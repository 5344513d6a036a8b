#include "api/torch/group.hpp"

#include <cstdio>
#include <future>

namespace baton::torch {

clique::StreamQueue& Group::Place::queue(int device) {
  // The stream goes on, and the program hears of it only at its next call.
  const auto warn = [told = false](const Error& error) mutable {
    if (std::exchange(told, true)) return;
    std::fprintf(stderr, "baton: %s; results on the GPU are undefined from here on\n", error.what());
  };
  const std::lock_guard lock(mutex_);
  if (!queue_) {
    queue_ = std::make_unique<clique::StreamQueue>(*clique_, memory::cuda::Context::of_device(device), warn);
    device_ = device;
  }
  if (device != device_) fail(Cause::kArgument, "a tensor is on cuda:{}, but the group uses cuda:{}", device, device_);
  return *queue_;
}

void Group::Place::finish(os::Nanoseconds limit) {
  std::unique_lock lock(mutex_);
  clique::StreamQueue* queue = queue_.get();
  lock.unlock();
  if (queue == nullptr) return;
  if (limit == clique::kForEver) return queue->finish();
  // The driver's waits have no limit. An abort lets the streams go on, and so ends this one.
  std::future<void> finished = std::async(std::launch::async, [queue] { queue->finish(); });
  if (finished.wait_for(std::chrono::nanoseconds(limit)) == std::future_status::timeout) clique_->abort();
  finished.get();
}

std::shared_ptr<Group::Place> Group::place() {
  const std::lock_guard lock(mutex_);
  if (!place_) fail(Cause::kUnsupported, "the process group has been destroyed");
  return place_;
}

void Group::leave() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Place> place = std::move(place_);
  lock.unlock();
}

}  // namespace baton::torch
