// The double's streams, events and graphs. It refuses what CUDA's manual forbids, and does the worst that it allows:
//
// - The default stream waits for blocking streams, and they for it.
// - Host functions run one at a time, and may not call the driver.
// - Loading a kernel waits for every stream, and meanwhile keeps other threads out of the driver.
// - A graph's nodes run one at a time, the latest first where edges allow.
#include "gpu/double/streams.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <shared_mutex>
#include <vector>

using namespace baton::driver_double;  // NOLINT(google-build-using-namespace): the functions below must be global
using namespace baton::memory::cuda;   // NOLINT(google-build-using-namespace)
using enum Result;

namespace {

constexpr auto kIllegalState = static_cast<Result>(401);
constexpr auto kForbiddenInCapture = static_cast<Result>(900);
constexpr auto kCaptureIsSpoilt = static_cast<Result>(901);
constexpr auto kCapturesWouldMerge = static_cast<Result>(902);
constexpr auto kCaptureIsUnjoined = static_cast<Result>(904);
constexpr auto kCaptureIsIsolated = static_cast<Result>(905);
constexpr auto kCaptureIsImplicit = static_cast<Result>(906);
constexpr auto kEventIsCaptured = static_cast<Result>(907);

struct Queue;
using Nodes = std::set<std::size_t>;
using UserObject = std::shared_ptr<void>;

struct Graph {
  struct Node {
    std::function<void(Queue&)> launch;
    Nodes after;  // directly or not
  };
  std::vector<Node> nodes;
  std::vector<UserObject> objects;
};

struct Capture {
  std::uint64_t id;
  CaptureMode mode;
  Queue* origin;
  std::thread::id thread = std::this_thread::get_id();
  Graph* graph = new Graph;  // null once the capture has ended
  bool spoilt = false;

  Result spoil(Result result) {
    spoilt = true;
    return result;
  }
};

struct Queue {
  Queue(ContextHandle context, bool waits_for_default) : stream(context), blocking(waits_for_default) {}

  Stream stream;
  bool blocking;
  Capture* capture = nullptr;
  Nodes captured;  // all that the next node comes after
};

struct Event {
  ContextHandle context;
  Stream* stream = nullptr;
  std::uint64_t position = 0;
  Capture* capture = nullptr;  // if it was last recorded in one
  Nodes captured{};
};

// Nothing here is ever destroyed. All of it is under `mutex`, which no thread holds while it waits.
struct World {
  std::mutex mutex;
  std::deque<Queue> queues;
  std::deque<Event> events;
  std::deque<Capture> captures;
  std::map<ContextHandle, Queue*> defaults;
};
World& world = *new World;

std::shared_mutex driver_lock;
std::mutex host_function_mutex;
thread_local bool in_host_function = false;
thread_local CaptureMode thread_mode = CaptureMode::kGlobal;

Result locked(const std::function<Result()>& call) {
  if (admit_call() != kSuccess) return kNotPermitted;
  const std::lock_guard guard(world.mutex);
  return call();
}

// Those that must keep their order with `queue` although nobody asked for it.
std::vector<Queue*> implicit_peers(const Queue& queue) {
  const Queue* standard = world.defaults[queue.stream.context];
  std::vector<Queue*> peers;
  for (Queue& other : world.queues) {
    const bool related = &queue == standard ? other.blocking : queue.blocking && &other == standard;
    if (related && other.stream.context == queue.stream.context) peers.push_back(&other);
  }
  return peers;
}

// Also stands for asking about the default stream, which spoils nothing.
Result with_queue(StreamHandle handle, const std::function<Result(Queue&)>& call, bool harmless = false) {
  return locked([&] {
    if (handle != nullptr) return call(*reinterpret_cast<Queue*>(handle));
    if (current() == nullptr) return kInvalidContext;
    Queue*& queue = world.defaults[current()];
    if (queue == nullptr) queue = &world.queues.emplace_back(current(), false);
    for (const Queue* peer : implicit_peers(*queue)) {
      if (peer->capture != nullptr) return harmless ? kCaptureIsImplicit : peer->capture->spoil(kCaptureIsImplicit);
    }
    return call(*queue);
  });
}

void follow(Stream& stream, Stream* other, std::uint64_t position) {
  if (other != nullptr && other != &stream && !other->has_reached(position)) {
    stream.add([=] { other->wait_for(position); });
  }
}

Result submit(Queue& queue, const std::function<void(Queue&)>& launch) {
  if (Capture* capture = queue.capture) {
    if (capture->spoilt) return kCaptureIsSpoilt;
    capture->graph->nodes.push_back({launch, queue.captured});
    queue.captured.insert(capture->graph->nodes.size() - 1);
    return kSuccess;
  }
  for (Queue* peer : implicit_peers(queue)) follow(queue.stream, &peer->stream, peer->stream.position());
  launch(queue);
  return fault;
}

Result refuse_if_captures_forbid() {
  if (thread_mode == CaptureMode::kRelaxed) return kSuccess;
  for (Capture& capture : world.captures) {
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != CaptureMode::kRelaxed
                             : capture.mode == CaptureMode::kGlobal && thread_mode == CaptureMode::kGlobal;
    if (capture.graph != nullptr && forbids) return capture.spoil(kForbiddenInCapture);
  }
  return kSuccess;
}

Result look_at(const Event& event, bool wait) {
  Stream* stream = nullptr;
  std::uint64_t position = 0;
  const Result result = locked([&] {
    stream = event.stream;
    position = event.position;
    return event.capture != nullptr ? event.capture->spoil(kEventIsCaptured) : refuse_if_captures_forbid();
  });
  if (result != kSuccess || stream == nullptr) return result;
  if (wait) stream->wait_for(position);
  return stream->has_reached(position) ? fault.load() : kNotReady;
}

void launch_graph(const Graph& graph, Queue& queue) {
  for (Nodes done; done.size() < graph.nodes.size();) {
    std::size_t next = graph.nodes.size() - 1;
    while (done.contains(next) || !std::ranges::includes(done, graph.nodes[next].after)) --next;
    graph.nodes[next].launch(queue);
    done.insert(next);
  }
  queue.stream.add([objects = graph.objects] {});
}

}  // namespace

namespace baton::driver_double {

Result admit_call() {
  if (in_host_function) return kNotPermitted;
  const std::shared_lock passing(driver_lock);
  return kSuccess;
}

Result admit_unsafe_call() { return locked(refuse_if_captures_forbid); }

Result enqueue(StreamHandle handle, std::function<void()> work) {
  return with_queue(handle, [&](Queue& queue) {
    if (queue.stream.context != current()) return kInvalidContext;
    return fault != kSuccess ? fault.load() : submit(queue, [work](Queue& target) { target.stream.add(work); });
  });
}

Result synchronize(StreamHandle handle) {
  Stream* stream = nullptr;
  const Result result = with_queue(handle, [&](Queue& queue) {
    stream = &queue.stream;
    if (queue.capture != nullptr) return queue.capture->spoil(kForbiddenInCapture);
    submit(queue, [](Queue&) {});
    return refuse_if_captures_forbid();
  });
  if (result != kSuccess) return result;
  stream->synchronize();
  return fault;
}

Result synchronize_all() {
  std::vector<Stream*> all;
  {
    const std::lock_guard guard(world.mutex);
    for (Queue& queue : world.queues) all.push_back(&queue.stream);
  }
  for (Stream* stream : all) stream->synchronize();
  return fault;
}

Result synchronize_all_under_lock() {
  const std::lock_guard guard(driver_lock);
  return synchronize_all();
}

}  // namespace baton::driver_double

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter): the names are CUDA's
#pragma GCC visibility push(default)
extern "C" {

// ---- Streams

Result cuCtxSynchronize() {
  const Result result = locked([] {
    const auto open = std::ranges::find_if(world.captures, [](const Capture& capture) { return capture.graph; });
    return open != world.captures.end() ? open->spoil(kForbiddenInCapture) : kSuccess;
  });
  return result != kSuccess ? result : synchronize_all();
}
Result cuStreamCreateWithPriority(Queue** queue, unsigned flags, int) {
  if (current() == nullptr) return kInvalidContext;
  return locked([&] { return give(queue, &world.queues.emplace_back(current(), flags != kStreamNonBlocking)); });
}
Result cuStreamGetCtx(StreamHandle stream, ContextHandle* context) {
  return with_queue(stream, [&](Queue& queue) { return give(context, queue.stream.context); });
}
Result cuStreamSynchronize(StreamHandle stream) { return synchronize(stream); }
// It waits, so that callers that poll for a limited time succeed on a busy machine too.
Result cuStreamQuery(StreamHandle stream) { return synchronize(stream); }

Result cuLaunchHostFunc(StreamHandle stream, void (*function)(void*), void* argument) {
  return enqueue(stream, [=] {
    const std::lock_guard guard(host_function_mutex);
    in_host_function = true;
    if (fault == kSuccess) function(argument);
    in_host_function = false;
  });
}

// ---- Events

Result cuEventCreate(Event** event, unsigned) {
  if (current() == nullptr) return kInvalidContext;
  return locked([&] { return give(event, &world.events.emplace_back(Event{current()})); });
}
Result cuEventRecordWithFlags(Event* event, StreamHandle stream, unsigned flags) {
  return with_queue(stream, [&](Queue& queue) {
    if (event->context != queue.stream.context) return kInvalidContext;
    if (flags == kEventOutsideGraph && queue.capture == nullptr) return kIllegalState;
    if (flags != kEventOutsideGraph && queue.capture != nullptr) {
      return give(event, Event{.context = event->context, .capture = queue.capture, .captured = queue.captured});
    }
    return submit(queue, [=](Queue& target) { *event = {event->context, &target.stream, target.stream.position()}; });
  });
}
Result cuEventRecord(Event* event, StreamHandle stream) { return cuEventRecordWithFlags(event, stream, 0); }
Result cuStreamWaitEvent(StreamHandle stream, Event* event, unsigned flags) {
  return with_queue(stream, [&](Queue& queue) {
    if (flags == kEventOutsideGraph && queue.capture == nullptr) return kIllegalState;
    if (event->capture == nullptr) {
      if (queue.capture != nullptr && flags != kEventOutsideGraph) return queue.capture->spoil(kCaptureIsIsolated);
      return submit(queue, [=](Queue& target) { follow(target.stream, event->stream, event->position); });
    }
    if (event->capture->graph == nullptr) return kInvalidValue;
    if (stream == nullptr) return event->capture->spoil(kCaptureIsImplicit);
    if (queue.capture != nullptr && queue.capture != event->capture) return queue.capture->spoil(kCapturesWouldMerge);
    queue.capture = event->capture;
    queue.captured.insert(event->captured.begin(), event->captured.end());
    return kSuccess;
  });
}
Result cuEventQuery(Event* event) { return look_at(*event, false); }
Result cuEventSynchronize(Event* event) { return look_at(*event, true); }

// ---- Graphs

Result cuThreadExchangeStreamCaptureMode(CaptureMode* mode) { return give(mode, std::exchange(thread_mode, *mode)); }
Result cuStreamBeginCapture_v2(StreamHandle stream, CaptureMode mode) {
  if (stream == nullptr) return kForbiddenInCapture;
  return with_queue(stream, [&](Queue& queue) {
    if (queue.capture != nullptr) return kIllegalState;
    return give(&queue.capture, &world.captures.emplace_back(Capture{world.captures.size() + 1, mode, &queue}));
  });
}
Result cuStreamGetCaptureInfo_v2(StreamHandle stream, CaptureState* state, std::uint64_t* id, Graph** graph, void*,
                                 void*) {
  const auto answer = [&](const Queue& queue) {
    if (queue.capture == nullptr) return give(state, CaptureState::kNone);
    if (queue.capture->spoilt) return give(state, CaptureState::kInvalidated);
    if (id != nullptr) *id = queue.capture->id;
    if (graph != nullptr) *graph = queue.capture->graph;
    return give(state, CaptureState::kActive);
  };
  return with_queue(stream, answer, true);
}
Result cuStreamEndCapture(StreamHandle stream, Graph** result) {
  return with_queue(stream, [&](Queue& origin) {
    Capture* const capture = origin.capture;
    if (capture == nullptr || capture->origin != &origin) return kIllegalState;
    std::unique_ptr<Graph> graph(std::exchange(capture->graph, nullptr));
    const bool joined = origin.captured.size() == graph->nodes.size();
    for (Queue& queue : world.queues) {
      if (queue.capture != capture) continue;
      queue.capture = nullptr;
      queue.captured.clear();
    }
    *result = nullptr;
    return capture->spoilt ? kCaptureIsSpoilt : !joined ? kCaptureIsUnjoined : give(result, graph.release());
  });
}
Result cuGraphInstantiateWithFlags(Graph** executable, const Graph* graph, std::uint64_t) {
  return give(executable, new Graph(*graph));
}
Result cuGraphLaunch(const Graph* executable, StreamHandle stream) {
  return with_queue(stream, [&](Queue& queue) {
    return submit(queue, [graph = *executable](Queue& target) { launch_graph(graph, target); });
  });
}
Result cuGraphDestroy(const Graph* graph) {
  delete graph;
  return kSuccess;
}
Result cuGraphExecDestroy(const Graph* executable) { return cuGraphDestroy(executable); }

// Each has one reference of the program's.
Result cuUserObjectCreate(UserObject** object, void* pointer, void (*destroy)(void*), unsigned references,
                          unsigned flags) {
  if (references != 1 || flags != kDestructorIsUnordered) return kInvalidValue;
  return give(object, new UserObject(pointer, [=](void* argument) {
                const bool was_in_one = std::exchange(in_host_function, true);
                destroy(argument);
                in_host_function = was_in_one;
              }));
}
Result cuUserObjectRelease(const UserObject* object, unsigned) {
  delete object;
  return kSuccess;
}
Result cuGraphRetainUserObject(Graph* graph, const UserObject* object, unsigned, unsigned flags) {
  graph->objects.push_back(*object);
  return flags == kMoveReferenceToGraph ? cuUserObjectRelease(object, 1) : kSuccess;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, readability-named-parameter)
