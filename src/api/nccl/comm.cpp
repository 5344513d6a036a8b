#include "api/nccl/comm.hpp"

#include <numeric>

#include "api/nccl/boundary.hpp"
#include "os/settings.hpp"
#include "os/thread.hpp"

namespace baton::nccl {
namespace {

os::Setting timeout_seconds("BATON_NCCL_TIMEOUT", os::Setting::Type::kNumber, "0",
                            "Seconds that an NCCL call may wait for other ranks before its communicator fails. With "
                            "0, it waits for ever.");

os::Nanoseconds timeout() {
  constexpr std::int64_t kLongest = 1'000'000'000;
  static const os::Nanoseconds kLimit =
      (os::load_settings(), std::min(timeout_seconds.number(), kLongest) * os::kSecond);
  return kLimit;
}

struct Handles {
  std::mutex mutex;
  std::map<ncclComm_t, std::shared_ptr<Comm>> live;
  std::uintptr_t issued = 0;
};

// Never destroyed: at exit, CUDA may have gone already.
Handles& handles() {
  static Handles& instance = *new Handles;
  return instance;
}

}  // namespace

std::shared_ptr<Comm> Comm::create(memory::cuda::Context& context, bool blocking) {
  constexpr std::uintptr_t kFirstHandle = 0xba70'0000;
  timeout();  // a bad setting is this call's error
  const std::lock_guard guard(handles().mutex);
  auto* handle = reinterpret_cast<ncclComm_t>(kFirstHandle + 16 * handles().issued++);
  return handles().live[handle] = std::make_shared<Comm>(handle, context, blocking);
}

std::shared_ptr<Comm> Comm::find(ncclComm_t handle) {
  const std::lock_guard guard(handles().mutex);
  const auto found = handles().live.find(handle);
  if (found == handles().live.end()) {
    fail(Cause::kArgument, "comm is {}, which is not a communicator or has been destroyed", static_cast<void*>(handle));
  }
  return found->second;
}

clique::Clique& Comm::formed() {
  const std::lock_guard guard(mutex_);
  if (queue_) return *clique_;
  if (failure_) throw Error(*failure_);
  fail(Cause::kUnsupported, "comm is not ready: end its group, and wait until ncclCommGetAsyncError gives ncclSuccess");
}

clique::StreamQueue& Comm::queue() {
  formed();
  const std::lock_guard guard(mutex_);
  if (cancelled_) fail(Cause::kArgument, "comm has been destroyed");
  if (!failure_) failure_ = clique_->failure();
  if (failure_) throw Error(*failure_);
  return *queue_;
}

void Comm::start_job(std::function<void()> job) {
  const std::lock_guard guard(mutex_);
  if (cancelled_) fail(Cause::kArgument, "comm has been destroyed");
  const auto previous = std::make_shared<std::thread>(std::move(latest_job_));
  try {
    latest_job_ = os::start_thread("baton-nccl", [this, previous, job = std::move(job)] {
      if (previous->joinable()) previous->join();
      job();
      const std::lock_guard ending(mutex_);
      --jobs_;
      changed_.notify_all();
    });
  } catch (const std::exception&) {
    latest_job_ = std::move(*previous);
    throw;
  }
  ++jobs_;
}

void Comm::wait_for_jobs() {
  std::unique_lock guard(mutex_);
  changed_.wait(guard, [&] { return jobs_ == 0; });
}

void Comm::open(const std::function<std::unique_ptr<clique::Clique>(const clique::Options&)>& join) {
  try {
    std::unique_ptr<clique::Clique> joined = join({timeout(), &cancelled_});
    std::unique_lock guard(mutex_);
    clique_ = std::move(joined);
    if (cancelled_) fail(Cause::kUnsupported, "the communicator was aborted");
    guard.unlock();

    std::vector<int> ranks(clique_->size());
    std::iota(ranks.begin(), ranks.end(), 0);
    streamed_ = clique_->subset(ranks, timeout());
    auto queue =
        std::make_unique<clique::StreamQueue>(*streamed_, context_, [this](auto& error) { hold_stream(error); });
    guard.lock();
    queue_ = std::move(queue);
  } catch (const std::exception&) {
    if (clique_) clique_->fail(current_error());
    const std::lock_guard guard(mutex_);
    failure_ = current_error();
  }
}

void Comm::form(const clique::Id& id, int rank, int size) {
  open([&](const clique::Options& options) { return clique::Clique::form(id, rank, size, options); });
}

void Comm::split(int color, int key, Comm* child) {
  if (child == nullptr) {
    try {
      clique_->split(color, key);
    } catch (const std::exception&) {
      clique_->fail(current_error());
    }
    return;
  }
  const auto name_child = [&](Comm* forming) {
    const std::lock_guard guard(mutex_);
    child_ = forming;
  };
  name_child(child);
  child->open([&](const clique::Options& options) { return clique_->split(color, key, options); });
  name_child(nullptr);
}

// From here on the program hears of a failure from the call that waits, so streams need not be held.
void Comm::finalize() {
  std::unique_lock guard(mutex_);
  streams_are_free_ = true;
  changed_.notify_all();
  if (!queue_) return;
  guard.unlock();
  try {
    // The stream may be waiting for something else, which an abort of this communicator would not end.
    while (!cancelled_ && !queue_->finished()) std::this_thread::sleep_for(std::chrono::microseconds(200));
  } catch (const std::exception&) {
    clique_->fail(current_error());
  }
}

void Comm::note_locked(std::string_view call, const Error& error) {
  if (!failure_) failure_ = error;
  if (std::exchange(reported_, true) || cancelled_) return;
  report(clique_ ? fmt::format("{} on rank {}", call, clique_->rank()) : call, *failure_);
}

// Programs take a stream that has finished for a success, and ask about errors only while it has not.
void Comm::hold_stream(const Error& error) {
  std::unique_lock guard(mutex_);
  note_locked("a queued NCCL call", error);
  changed_.wait(guard, [&] { return streams_are_free_; });
}

ncclResult_t Comm::state(std::string_view call) {
  const std::lock_guard guard(mutex_);
  if (!failure_ && queue_) failure_ = clique_->failure();
  if (!failure_) return jobs_ == 0 && queue_ ? ncclSuccess : ncclInProgress;
  note_locked(call, *failure_);
  return result_for(failure_->cause());
}

void Comm::cancel() {
  std::unique_lock guard(mutex_);
  cancelled_ = true;
  if (child_ != nullptr) child_->cancel();
  clique::Clique* const clique = clique_.get();
  guard.unlock();
  if (clique != nullptr) clique->abort();
  guard.lock();
  streams_are_free_ = true;
  changed_.notify_all();
}

void Comm::unregister() {
  std::unique_lock guard(mutex_);
  cancelled_ = true;
  std::thread job = std::move(latest_job_);
  guard.unlock();
  if (job.joinable()) job.join();
  const std::lock_guard removing(handles().mutex);
  handles().live.erase(handle_);
}

ncclResult_t Comm::destroy() {
  const auto failure = [&] {
    const std::lock_guard guard(mutex_);
    return failure_;
  };
  wait_for_jobs();
  const bool had_failed = failure().has_value();
  finalize();
  unregister();
  const std::optional<Error> error = failure();
  return error && !had_failed ? result_for(error->cause()) : ncclSuccess;
}

void Comm::abort() {
  cancel();
  unregister();
}

int Comm::add(const WeightedSum& sum) {
  const std::lock_guard guard(mutex_);
  do {
    latest_op_ = latest_op_ == ncclMaxRedOp ? ncclNumOps : latest_op_ + 1;
  } while (!weighted_sums_.emplace(latest_op_, sum).second);
  return latest_op_;
}

Comm::WeightedSum Comm::weighted_sum(int op) {
  const std::lock_guard guard(mutex_);
  const auto found = weighted_sums_.find(op);
  if (found == weighted_sums_.end()) {
    fail(Cause::kArgument, "op is {}, which this communicator has not created, or has destroyed", op);
  }
  return found->second;
}

void Comm::remove_weighted_sum(int op) {
  weighted_sum(op);
  const std::lock_guard guard(mutex_);
  weighted_sums_.erase(op);
}

}  // namespace baton::nccl
