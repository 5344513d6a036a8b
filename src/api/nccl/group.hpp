#pragma once

#include <vector>

#include "api/nccl/boundary.hpp"
#include "api/nccl/comm.hpp"

namespace baton::nccl {

// The calls that a thread has gathered since its outermost ncclGroupStart. A call outside one is a group by itself.
class Group {
 public:
  // Something that waits for other ranks, and so runs on a thread of `host`.
  struct Job {
    std::shared_ptr<Comm> host;
    std::function<void()> body;
    std::shared_ptr<Comm> made{};   // a communicator that the job forms
    ncclComm_t* made_at = nullptr;  // where the program has its handle
  };

  // Has `gather` add to the thread's group.
  template <class Gather>
  static ncclResult_t call(std::string_view name, Gather&& gather) {
    Group& group = of_this_thread();
    group.start();
    const ncclResult_t result = guarded(name, [&] { gather(group); });
    if (group.refusal_ == ncclSuccess) group.refusal_ = result;
    return group.depth_ > 1 ? (--group.depth_, result) : group.end(name);
  }

  static Group& of_this_thread();
  void start() { ++depth_; }
  ncclResult_t end(std::string_view name);

  void add(Job job);
  // Where to put a call on that communicator and stream.
  clique::StreamQueue::Order& order_for(const std::shared_ptr<Comm>& comm, cudaStream_t stream);

 private:
  ncclResult_t run(std::string_view name);
  void require_own_messages_to_pair_up() const;
  void discard_new_communicators();

  int depth_ = 0;
  ncclResult_t refusal_ = ncclSuccess;
  std::vector<Job> jobs_;
  std::vector<std::shared_ptr<Comm>> comms_;
  std::vector<clique::StreamQueue::Order> orders_;  // one for each of comms_
};

}  // namespace baton::nccl
