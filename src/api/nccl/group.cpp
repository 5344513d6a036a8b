#include "api/nccl/group.hpp"

#include <algorithm>

namespace baton::nccl {

Group& Group::of_this_thread() {
  thread_local Group group;
  return group;
}

void Group::add(Job job) {
  if (job.made) *job.made_at = job.made->handle();
  jobs_.push_back(std::move(job));
}

clique::StreamQueue::Order& Group::order_for(const std::shared_ptr<Comm>& comm, cudaStream_t stream) {
  clique::StreamQueue& queue = comm->queue();
  auto order = std::ranges::find(orders_, &queue, &clique::StreamQueue::Order::queue);
  if (order == orders_.end()) {
    comms_.push_back(comm);
    order = orders_.insert(order, {.queue = &queue, .streams = {}});
  }
  auto* const handle = reinterpret_cast<memory::cuda::StreamHandle>(stream);
  if (std::ranges::count(order->streams, handle) == 0) order->streams.push_back(handle);
  return *order;
}

ncclResult_t Group::end(std::string_view name) {
  if (depth_ == 0) return report(name, {Cause::kUnsupported, "this thread has not called ncclGroupStart"});
  if (--depth_ != 0) return ncclSuccess;
  Group ended = std::exchange(*this, {});
  const ncclResult_t result =
      ended.refusal_ != ncclSuccess ? ended.refusal_ : guarded(name, [&] { return ended.run(name); });
  if (result != ncclSuccess && result != ncclInProgress) ended.discard_new_communicators();
  return result;
}

ncclResult_t Group::run(std::string_view name) {
  require_own_messages_to_pair_up();
  for (const auto& comm : comms_) static_cast<void>(comm->queue());  // it may have failed or ended since
  for (const Job& job : jobs_) job.host->start_job(job.body);
  if (!orders_.empty()) clique::StreamQueue::enqueue(orders_);

  ncclResult_t result = ncclSuccess;
  for (const Job& job : jobs_) {
    if (!job.host->blocking()) {
      result = ncclInProgress;
      continue;
    }
    job.host->wait_for_jobs();
    const ncclResult_t state = (job.made ? job.made : job.host)->state(name);
    if (state != ncclSuccess) return state;
  }
  return result;
}

void Group::require_own_messages_to_pair_up() const {
  for (std::size_t index = 0; index < orders_.size(); ++index) {
    const int rank = comms_[index]->rank();
    std::array<int, 2> counts{};
    for (const clique::Transfer& transfer : orders_[index].transfers) {
      if (transfer.peer == rank) ++counts[transfer.direction == clique::Transfer::Direction::kSend ? 0 : 1];
    }
    if (counts[0] == counts[1]) continue;
    fail(Cause::kUnsupported,
         "rank {} has {} sends to itself and {} receives from itself, which must pair up in one group", rank, counts[0],
         counts[1]);
  }
}

void Group::discard_new_communicators() {
  for (const Job& job : jobs_) {
    if (!job.made) continue;
    *job.made_at = NCCL_COMM_NULL;
    job.made->abort();
  }
}

}  // namespace baton::nccl

ncclResult_t ncclGroupStart() {
  baton::nccl::Group::of_this_thread().start();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return baton::nccl::Group::of_this_thread().end("ncclGroupEnd"); }
