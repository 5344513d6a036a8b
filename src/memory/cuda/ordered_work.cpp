#include "memory/cuda/ordered_work.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>

#include "os/clock.hpp"
#include "os/error.hpp"
#include "os/thread.hpp"

namespace baton::memory::cuda {
namespace {

// A call's points follow each other closely, and waking a thread takes longer than the GPU does between them.
constexpr os::Nanoseconds kStayAwake = 300 * os::kMicrosecond;

struct Capture {
  std::uint64_t id = 0;
  GraphHandle graph = nullptr;  // null if the stream is not being captured

  static Capture of(StreamHandle stream) {
    CaptureState state{};
    Capture found;
    check(driver().capture_of(stream, &state, &found.id, &found.graph, nullptr, nullptr), "using the CUDA stream");
    if (state == CaptureState::kInvalidated)
      fail(Cause::kUnsupported, "an earlier error has spoilt the stream's capture");
    return state == CaptureState::kActive ? found : Capture{};
  }
  friend bool operator==(const Capture&, const Capture&) = default;
};

}  // namespace

// What a stream needs for one batch, or a graph for all the batches of one capture.
struct OrderedWork::Holding {
  struct Point {
    State& state;
    Holding& holding;
    std::function<void()> work;
  };

  std::uint64_t number = 0;  // of the batch, from 1; 0 in a graph
  Capture capture;
  std::optional<Event> captured_end;  // of the capture's latest batch
  std::atomic<bool> graph_is_gone{false};
  std::atomic<int> running{0};  // points that were reached, and that the thread has not finished
  std::deque<Point> points;
  std::vector<std::shared_ptr<const void>> kept;
};

class OrderedWork::State {
 public:
  explicit State(Context& owner)
      : context(owner), end(owner, owner.foreground()), word_(owner.pinned().take(sizeof(std::uint32_t))) {
    idle() = 1;
  }

  [[nodiscard]] std::atomic<std::uint32_t>& idle() const {
    return *reinterpret_cast<std::atomic<std::uint32_t>*>(word_.data());
  }

  void drop_unused() {
    while (!batches_.empty() && batches_.front().number < started_) batches_.pop_front();
    std::erase_if(graphs_, [](const Holding& graph) { return graph.graph_is_gone && graph.running == 0; });
  }

  Holding& hold_batch() {
    if (!batches_.empty() && batches_.back().points.empty()) return batches_.back();  // or they would pile up
    batches_.emplace_back().number = ++numbered_;
    return batches_.back();
  }

  Holding& hold_graph(const Capture& capture) {
    const auto found = std::ranges::find(graphs_, capture, &Holding::capture);
    if (found != graphs_.end()) return *found;

    constexpr std::string_view kAction = "attaching memory to the CUDA graph";
    Holding& holding = graphs_.emplace_back();
    const auto on_gone = [](void* self) { static_cast<Holding*>(self)->graph_is_gone = true; };
    UserObjectHandle object = nullptr;
    Result result = driver().create_user_object(&object, &holding, on_gone, 1, kDestructorIsUnordered);
    if (result != Result::kSuccess) graphs_.pop_back();
    check(result, kAction);
    result = driver().give_to_graph(capture.graph, object, 1, kMoveReferenceToGraph);
    if (result != Result::kSuccess) driver().release_user_object(object, 1);
    check(result, kAction);
    holding.capture = capture;
    return holding;
  }

  // Counts the points that are queued in a stream or reached in a graph, and not finished.
  void count_unfinished(int change) {
    const std::lock_guard guard(mutex_);
    count_locked(change);
  }

  static void arrive(void* argument) {
    auto& point = *static_cast<Holding::Point*>(argument);
    State& self = point.state;
    const std::lock_guard guard(self.mutex_);
    if (self.closed_) return;
    if (point.holding.number == 0) self.count_locked(1);
    ++point.holding.running;
    self.reached_.push_back(&point);
    self.idle() = 0;
    self.changed_.notify_one();
  }

  void serve() {
    while (Holding::Point* point = next()) {
      if (point->holding.number != 0) started_ = point->holding.number;
      point->work();
      const std::lock_guard guard(mutex_);
      --point->holding.running;
      count_locked(-1);
      reached_.pop_front();
      if (reached_.empty()) idle() = 1;
    }
  }

  void close() {
    const std::lock_guard guard(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  // Keeps a closed state for as long as a stream or a graph may use it, and destroys those that have served their time.
  static void retire(std::unique_ptr<State> state) {
    static std::mutex mutex;
    static auto& retired = *new std::vector<std::unique_ptr<State>>;
    const std::lock_guard guard(mutex);
    if (state) retired.push_back(std::move(state));
    std::erase_if(retired, [](const auto& old) { return !old->in_use(); });
  }

  Context& context;
  std::mutex batch_mutex;  // for `end` and the holdings
  Event end;               // of the latest batch that was queued or launched

 private:
  void count_locked(int change) {
    unfinished_ += change;
    if (unfinished_ == 0) held_.reset();
    if (unfinished_ != 0 && !held_) held_.emplace();
  }

  Holding::Point* next() {
    const os::Nanoseconds bedtime = os::now() + kStayAwake;
    while (idle() != 0 && os::now() < bedtime) std::this_thread::yield();
    std::unique_lock guard(mutex_);
    changed_.wait(guard, [&] { return !reached_.empty() || closed_; });
    if (!reached_.empty()) return reached_.front();
    held_.reset();
    return nullptr;
  }

  [[nodiscard]] bool in_use() const {
    if (!std::ranges::all_of(graphs_, [](const Holding& graph) { return graph.graph_is_gone.load(); })) return true;
    if (!context.alive()) return false;
    try {
      const Current current(context);
      return !end.reached();
    } catch (const Error&) {  // a context that has failed runs nothing more
      return false;
    }
  }

  Block word_;
  std::list<Holding> batches_;  // oldest first
  std::list<Holding> graphs_;
  std::uint64_t numbered_ = 0;
  std::atomic<std::uint64_t> started_{0};  // the thread and the streams are done with all batches before this one

  std::mutex mutex_;  // for the rest. Never held across a driver call, since host functions take it.
  std::condition_variable changed_;
  std::deque<Holding::Point*> reached_;  // the first may be running
  int unfinished_ = 0;
  std::optional<HeldStream> held_;
  bool closed_ = false;
};

OrderedWork::OrderedWork(Context& context) {
  State::retire(nullptr);
  context.kernels();  // loading them later would wait for the stream
  const Current current(context);
  state_ = std::make_unique<State>(context);
  thread_ = os::start_thread("baton-stream", [state = state_.get()] { state->serve(); });
}

OrderedWork::~OrderedWork() {
  state_->close();
  thread_.join();
  State::retire(std::move(state_));
}

void OrderedWork::finish() {
  if (!state_->context.alive()) return;
  const Current current(state_->context);
  state_->end.wait();
}

bool OrderedWork::finished() const {
  if (!state_->context.alive()) return true;
  const Current current(state_->context);
  return state_->end.reached();
}

OrderedWork::Batch::Batch(OrderedWork& work, std::span<const StreamHandle> streams)
    : state_(*work.state_), guard_(state_.batch_mutex), streams_(streams.begin(), streams.end()) {
  const Current current(context());
  const Capture capture = Capture::of(stream());
  if (capture.graph != nullptr) capturing_.emplace();
  state_.drop_unused();
  for (StreamHandle other : streams.subspan(1)) {
    if (Capture::of(other) != capture) fail(Cause::kUnsupported, "the calls of one group are in different captures");
    Event(context(), other).precede(stream());
  }
  if (!capturing_) {
    holding_ = &state_.hold_batch();
    state_.end.precede(stream());
    return;
  }
  holding_ = &state_.hold_graph(capture);
  holding_->captured_end ? holding_->captured_end->precede(stream()) : state_.end.precede(stream(), kEventOutsideGraph);
}

// The driver refuses these calls only if the context has failed or the capture is spoilt, and it tells the program so.
OrderedWork::Batch::~Batch() {
  try {
    const Current current(context());
    state_.end.record(stream(), capturing_ ? kEventOutsideGraph : 0);
    if (capturing_) holding_->captured_end.emplace(context(), stream());
    for (StreamHandle other : std::span(streams_).subspan(1)) {
      (capturing_ ? *holding_->captured_end : state_.end).precede(other);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): see above
  }
}

Context& OrderedWork::Batch::context() const { return state_.context; }

void OrderedWork::Batch::keep(std::shared_ptr<const void> owner) {
  if (std::ranges::find(holding_->kept, owner) == holding_->kept.end()) holding_->kept.push_back(std::move(owner));
}

void OrderedWork::Batch::start(std::function<void()> work) {
  const Current current(context());
  holding_->points.push_back({state_, *holding_, std::move(work)});
  if (!capturing_) state_.count_unfinished(1);
  const Result result = driver().call_host(stream(), State::arrive, &holding_->points.back());
  if (result != Result::kSuccess && !capturing_) state_.count_unfinished(-1);
  check(result, "queueing work on the CUDA stream");
}

void OrderedWork::Batch::follow_in_graph(const Batch& other) {
  if (!captured() || holding_->capture != other.holding_->capture || stream() == other.stream()) return;
  const Current theirs(other.context());
  const Event reached(other.context(), other.stream());
  const Current own(context());
  reached.precede(stream());
}

void OrderedWork::Batch::await() {
  const Current current(context());
  check(driver().wait_for_value(stream(), &state_.idle(), 1, kWaitUntilAtLeast), "making the CUDA stream wait");
}

}  // namespace baton::memory::cuda
