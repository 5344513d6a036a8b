#pragma once

#include <memory>
#include <mutex>

#include "api/clique/clique.hpp"
#include "api/clique/stream_queue.hpp"

namespace baton::torch {

// What Python holds for a group. It may be left while other threads are in calls: the last of them then leaves it.
class Group {
 public:
  class Place {
   public:
    explicit Place(std::unique_ptr<clique::Clique> clique) : clique_(std::move(clique)) {}

    [[nodiscard]] clique::Clique& clique() const { return *clique_; }
    // The first call is a collective, and gives the group over to that device.
    clique::StreamQueue& queue(int device);
    // Waits for what has been queued on streams, and aborts the group if `limit` passes first.
    void finish(os::Nanoseconds limit);

   private:
    std::unique_ptr<clique::Clique> clique_;
    std::mutex mutex_;
    int device_ = 0;
    std::unique_ptr<clique::StreamQueue> queue_;
  };

  explicit Group(std::unique_ptr<clique::Clique> clique) : place_(std::make_shared<Place>(std::move(clique))) {}

  // Throws once the group has been left.
  [[nodiscard]] std::shared_ptr<Place> place();
  void leave();

 private:
  std::mutex mutex_;
  std::shared_ptr<Place> place_;
};

}  // namespace baton::torch
