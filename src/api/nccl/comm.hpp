#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "api/clique/stream_queue.hpp"
#include "api/nccl/nccl.h"

namespace baton::nccl {

// What an ncclComm_t names. Any thread may call any function: programs watch and abort from threads of their own.
class Comm {
 public:
  // A sum of inputs that are first multiplied.
  struct WeightedSum {
    int datatype;
    clique::Scaling scaling;
  };

  // Handles are never reused. A call keeps its Comm alive, even if another thread destroys the handle.
  static std::shared_ptr<Comm> create(memory::cuda::Context& context, bool blocking);
  static std::shared_ptr<Comm> find(ncclComm_t handle);

  Comm(ncclComm_t handle, memory::cuda::Context& context, bool blocking)
      : handle_(handle), context_(context), blocking_(blocking) {}

  [[nodiscard]] ncclComm_t handle() const { return handle_; }
  [[nodiscard]] memory::cuda::Context& context() const { return context_; }
  [[nodiscard]] bool blocking() const { return blocking_; }
  // These throw unless it has been formed.
  [[nodiscard]] int rank() { return formed().rank(); }
  [[nodiscard]] int size() { return formed().size(); }
  [[nodiscard]] clique::StreamQueue& queue();

  // Jobs run on a thread, one after another. They may not throw.
  void start_job(std::function<void()> job);
  void wait_for_jobs();

  // These three are jobs. What goes wrong becomes the failure of the Comm that is made, or else of this one.
  void form(const clique::Id& id, int rank, int size);
  void split(int color, int key, Comm* child);
  void finalize();

  // Reports a failure when it first sees one.
  ncclResult_t state(std::string_view call);

  // Each ends the handle. The first waits for what was queued, and returns a failure that it meets there.
  ncclResult_t destroy();
  void abort();

  int add(const WeightedSum& sum);
  WeightedSum weighted_sum(int op);
  void remove_weighted_sum(int op);

 private:
  clique::Clique& formed();
  void open(const std::function<std::unique_ptr<clique::Clique>(const clique::Options&)>& join);
  void note_locked(std::string_view call, const Error& error);
  void hold_stream(const Error& error);
  void cancel();
  void unregister();

  ncclComm_t handle_;
  memory::cuda::Context& context_;
  bool blocking_;
  std::atomic<bool> cancelled_{false};

  std::mutex mutex_;  // for the rest; the three pointers are each set once
  std::condition_variable changed_;
  std::optional<Error> failure_;
  bool reported_ = false;
  bool streams_are_free_ = false;
  int jobs_ = 0;
  std::thread latest_job_;
  Comm* child_ = nullptr;  // that a job is forming
  int latest_op_ = ncclMaxRedOp;
  std::map<int, WeightedSum> weighted_sums_;
  std::unique_ptr<clique::Clique> clique_;    // for splitting, which is in no order with the streams
  std::unique_ptr<clique::Clique> streamed_;  // the same ranks, for the queue
  std::unique_ptr<clique::StreamQueue> queue_;
};

}  // namespace baton::nccl
