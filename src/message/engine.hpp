#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bootstrap/job.hpp"
#include "message/directory.hpp"
#include "message/helper.hpp"
#include "message/mailroom.hpp"
#include "message/peer.hpp"
#include "message/request_pool.hpp"
#include "message/tasks.hpp"
#include "message/waiting.hpp"

namespace baton::message {

// What to join a job with, by BATON_TRANSPORT.
bootstrap::FakeNodes fake_nodes_wanted();

// One process's end of the message layer. Any thread may call any function; no lock is held when one returns.
class Engine {
 public:
  explicit Engine(bootstrap::Job job);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // ---- Processes

  // The job that it started in, less its segment. The members' PeerIds are their ranks.
  [[nodiscard]] const bootstrap::Job& job() const { return job_; }
  [[nodiscard]] PeerId self() const { return job_.rank; }
  // Whether the job has more ranks than cores on any machine. Its members agree on it.
  [[nodiscard]] bool crowded() const { return crowded_anywhere_; }
  // Makes further processes reachable through a segment of their own. Each passes the same names, its own among them.
  void attach(os::Descriptor segment, std::span<const ProcessName> members);
  [[nodiscard]] ProcessName name_of(PeerId id) const { return directory_.name_of(id); }
  // Throws if no such process has been attached.
  [[nodiscard]] PeerId peer_named(ProcessName name) const { return directory_.id_of(name); }
  [[nodiscard]] bool knows(ProcessName name) const { return directory_.find(name) != kAnyPeer; }
  // Each other job counts as a node of its own, because it shares no annex and no ranges with this one.
  [[nodiscard]] int node_of(PeerId id) const {
    return id < job_.size ? job_.node_of(id) : directory_.route(id).first_of_job;
  }
  // One that no process has had before. It is a multiple of 4, and the three after it are the caller's too. Contexts
  // below 64 are never given out.
  Context fresh_context();
  // Call if threads will communicate at once. Contexts made from now on then get lanes of their own, as far as they go.
  void expect_threads() { spread_ = kSpreadOverLanes; }

  // ---- Messages. Requests keep their buffer's layout alive.

  // Sends a message of up to kEagerLimit bytes at once, or does nothing. Allocates nothing.
  bool try_send(const Label& label, const datatype::Buffer& buffer) {
    const os::Section section;
    Peer& to = peer(label);
    const os::Hold hold(to.lock);
    return buffer.bytes <= kEagerLimit && ++to.shortcuts_taken != 0 && to.sender.try_send(label, buffer);
  }
  void send(const Label& label, const datatype::Buffer& buffer, SendMode mode = SendMode::kStandard) {
    if (mode != SendMode::kStandard || !try_send(label, buffer)) send_and_wait(label, buffer, mode);
  }
  // Takes an eager message straight from the channel, with no request, or does nothing. The label names a peer.
  [[gnu::always_inline]] bool try_receive(const Label& label, const datatype::Buffer& buffer, Outcome& outcome) {
    const os::Section section;
    Peer& from = peer(label);
    // Copying to a device can fail, and must use the message up even then.
    if (from.receiver.has_unexpected() || buffer.kind != memory::Kind::kHost || from.channel.remote()) return false;
    transport::shm::Channel& channel = from.channel.shared();
    if (channel.next() == nullptr && (crowded_ || buffer.bytes > kEagerLimit || !channel.await_briefly())) {
      return false;
    }
    const os::Hold hold(from.lock);
    const transport::shm::Slot* slot = channel.next();
    if (slot == nullptr || !from.receiver.has_nothing_queued() || ++from.shortcuts_taken == 0) return false;
    const transport::Packet packet = channel.open(*slot);
    if (packet.header.type != kEager || packet.header.context != label.context ||
        (packet.header.tag != label.tag && label.tag != kAnyTag)) {
      return false;
    }
    outcome.peer = label.peer;
    outcome.tag = packet.header.tag;
    deliver(packet.payload, buffer, outcome);
    outcome.number = from.receiver.count_envelope();
    channel.consume(*slot);
    trace_receive(label.context, outcome);
    return true;
  }
  // Truncation, and failures on the sender's side, are reported in the outcome.
  [[gnu::always_inline]] Outcome receive(const Label& label, const datatype::Buffer& buffer) {
    Outcome outcome;
    if (label.peer == kAnyPeer || !try_receive(label, buffer, outcome)) outcome = receive_and_wait(label, buffer);
    return outcome;
  }

  Request* start_send(Label label, datatype::Buffer buffer, SendMode mode = SendMode::kStandard);
  Request* start_receive(const Label& label, const datatype::Buffer& buffer) {
    if (label.peer == kAnyPeer || buffer.bytes > kEagerLimit) return start_other_receive(label, buffer);
    const os::Section section;
    Peer& from = peer(label);
    Request& request = new_request(label, buffer);
    const os::Hold hold(from.lock);
    from.receiver.post(request);
    if (!request.is(Request::State::kPosted)) note_work(from);
    return &request;
  }

  // The same two for the shortest paths: plain buffers of eager size, and a named peer. They do nothing, and say so,
  // unless the caller is the engine's only thread and nothing unusual stands in the way.
  [[gnu::always_inline]] bool try_send_alone(const Label& label, const datatype::Buffer& buffer) {
    const os::Alone alone;
    Peer* to = alone ? find_peer(label) : nullptr;
    if (to == nullptr || to->shortcuts_taken == 0xff || to->channel.remote()) [[unlikely]] {
      return false;
    }
    if (!to->sender.try_send(to->channel.shared(), label, buffer)) [[unlikely]] {
      return false;
    }
    ++to->shortcuts_taken;
    return true;
  }
  [[gnu::always_inline]] Request* try_post_alone(const Label& label, const datatype::Buffer& buffer) {
    const os::Alone alone;
    Peer* from = alone ? find_peer(label) : nullptr;
    if (from == nullptr || !from->receiver.can_enqueue()) return nullptr;
    Request* request = requests_.take_alone();
    if (request != nullptr) from->receiver.enqueue(prepare(*request, label, buffer));
    return request;
  }

  // A request that a higher layer completes, after filling in its outcome.
  Request* start_external();
  void finish_external(Request& request);

  // The request finishes soon after, either as cancelled or as it would have anyway.
  void cancel(Request& request);
  // An unfinished request goes on, and is freed when it finishes.
  void release(Request* request) {
    if (!request->done()) return abandon(*request);
    trace_release(*request);
    request->owner.reset();
    if (request->buffer.layout != nullptr) request->buffer.layout->release();
    if (request->outcome.error != Cause::kNone) request->failure = nullptr;
    const os::Section section;
    requests_.give_back(*request);
  }
  // The same for a finished request with no error and no layout, by a caller that is os::Alone.
  [[gnu::always_inline]] void release_alone(Request& request) {
    trace_release(request);
    request.owner.reset();
    requests_.give_back_alone(request);
  }
  // The request with this index, or null if none is in use.
  [[nodiscard]] Request* find_request(std::uint32_t index) const { return requests_.find(index); }

  // These two look only at what progress has already taken in. take() sets the message aside for start_receive().
  std::optional<Outcome> probe(const Label& label);
  OwnedArrival take(const Label& label);
  Request* start_receive(OwnedArrival arrival, const datatype::Buffer& buffer);

  // ---- Progress

  // One round of progress, by a caller that has other things to do. Returns whether anything happened.
  bool poll();
  // Whether `done()` holds now or after one such round.
  template <class Done>
  bool test(Done done) {
    if (done()) return true;
    poll();
    return done();
  }
  // Makes progress until `done()`, which may look at requests or at shared memory whose writer calls wake().
  // Once it has returned true it is not called again. If the wait gets long, `explain(Awaited&)` says what it is for.
  template <class Done, class Explanation = Unexplained>
  void wait_until(Done done, Explanation explain = {}) {
    if (done()) return;
    const Presence presence(*this);
    Backoff backoff(crowded_, bedroom_.awake_for());
    for (;;) {
      const Step step = progress(Effort::kWait);
      if (done()) return;
      if (step == Step::kProgressed) {
        backoff.reset();
      } else if (!backoff.pause()) {
        if (sleep(std::ref(done), explain)) return;
        backoff.reset();
      }
    }
  }
  void wait(const Request& request);
  // Call before waiting. The lines that finish a large send are the receiver's by now: this fetches them together.
  void prefetch_for(const Request& request) {
    const os::Alone alone;
    if (!alone || !request.is(Request::State::kAnnounced)) return;
    if (request.transfer.claim != nullptr) memory::prefetch_for_writing(request.transfer.claim);
    transport::Channel& channel = find_peer(request.label)->channel;
    if (!channel.remote()) channel.shared().prefetch_replies();
  }
  // One round of progress by a thread of the library's own.
  Step help();
  void add(os::Ref<Task> task);
  // Call after starting work on this many bytes that the program may not wait for soon.
  void expect_background_work(std::size_t bytes) {
    if (bytes >= kLeastForHelper) helper_.engage();
  }
  // Another thread may be asleep, waiting for what this one has just done.
  void wake_other_threads() {
    if (os::threads_share_engine()) wake(self());
  }
  // Call before exit: waits for released sends, for packets that are still queued, and for the network.
  void drain();
  // Call when the program goes on after that.
  void come_back();
  // For good, while no thread makes progress: keeps its own threads and its peers from the program's buffers.
  void withdraw();

  // ---- For algorithms that meet in shared memory. A peer on another node is never waiting, and cannot be accessed.

  // Call after a store that the peer may be waiting for. It costs one load unless the peer sleeps.
  void wake(PeerId id) { directory_.wake(id); }
  // A hint: a thread of the peer is inside wait_until().
  [[nodiscard]] bool is_waiting(PeerId id) const {
    return directory_.shares_memory_with(id) && directory_.member(id).waiting.load(std::memory_order_relaxed) != 0;
  }
  // Measured on the packets that the peer has been sent: cache lines travel slowly between the two just now.
  bool sharing_is_dear(PeerId id);
  // Whether cross-memory attach works. If so, read() and write() still throw for memory that the kernel cannot reach.
  bool can_access(PeerId id);
  void read(PeerId id, std::uint64_t address, std::span<std::byte> to);
  void write(PeerId id, std::uint64_t address, std::span<const std::byte> from);
  // A process's kAnnexSize zero-filled bytes in the segment through which it is reached, even if it has not started.
  // They stay mapped while the engine lives.
  static constexpr std::size_t kAnnexSize = transport::shm::kAnnexSize;
  std::byte* annex(PeerId id);
  // Ranges lie in the segment of the allocator's job, and its other members can map them. Free one when all are done.
  transport::shm::SharedRange allocate_shared(std::size_t size) { return home().segment().allocate(size); }
  os::Mapping map_shared(PeerId allocator, transport::shm::SharedRange range);
  const os::Descriptor& shared_file() { return home().segment().file(); }
  void free_shared(transport::shm::SharedRange range) { home().segment().free(range); }

 private:
  // Tells peers, for its lifetime, that they can count on this process to work on transfers.
  class Presence {
   public:
    explicit Presence(Engine& engine) : directory_(engine.directory_), groups_(directory_.group_count()) {
      directory_.count_waiting(1, groups_);
    }
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
    ~Presence() { directory_.count_waiting(-1, groups_); }

   private:
    const Directory& directory_;
    std::size_t groups_;  // more may attach meanwhile
  };

  // Smaller transfers take no longer than one of the helper thread's naps.
  static constexpr std::size_t kLeastForHelper = 1 << 20;

  transport::shm::Port& home() { return directory_.home(); }
  // Null before its first use.
  [[gnu::always_inline]] Peer* find_peer(PeerId id, int lane) const {
    Peer* first = peers_[id];
    return lane == 0 || first == nullptr ? first : first->lanes[lane].load(std::memory_order_acquire);
  }
  [[gnu::always_inline]] Peer* find_peer(const Label& label) const {
    return find_peer(label.peer, lane_of(label.context));
  }
  // Inside a Section.
  [[gnu::always_inline]] Peer& peer(PeerId id, int lane = 0) {
    Peer* found = find_peer(id, lane);
    return found != nullptr ? *found : connect(id, lane);
  }
  [[gnu::always_inline]] Peer& peer(const Label& label) { return peer(label.peer, lane_of(label.context)); }
  Peer& connect(PeerId id, int lane);
  transport::shm::CrossMemory& cross_memory(PeerId id);

  Request& new_request(const Label& label, const datatype::Buffer& buffer) {
    return prepare(requests_.take(), label, buffer);
  }
  [[gnu::always_inline]] static Request& prepare(Request& request, const Label& label, const datatype::Buffer& buffer) {
    request.outcome = {.peer = label.peer};
    request.buffer = buffer;
    request.label = label;
    if (buffer.layout != nullptr) buffer.layout->retain();
    trace_post(request);
    return request;
  }

  void send_and_wait(Label label, datatype::Buffer buffer, SendMode mode);
  Outcome receive_and_wait(Label label, datatype::Buffer buffer);
  Outcome await_outcome(Request* request);
  Request* post_send(const Label& label, const datatype::Buffer& buffer, SendMode mode);
  Request* start_other_receive(Label label, datatype::Buffer buffer);
  Request* post_receive(const Label& label, const datatype::Buffer& buffer, bool may_offer);
  void begin_receive(Request& request, const Envelope& envelope);
  void abandon(Request& request);
  void release_abandoned();

  Step progress(Effort effort);
  void note_work(Peer& peer);
  bool sleep(const std::function<bool()>& done, const Explain& explain);
  template <class Test>
  bool any_watched_peer(Test test);
  void tidy();
  void tidy_devices();

  // In engine_network.cpp.
  struct NetworkDeleter {
    void operator()(transport::ofi::Endpoint* endpoint) const;
  };
  void open_network();
  void watch_neighbouring_nodes();
  void stop_network();
  void expect_absence();
  // Null for a peer whose messages go through shared memory.
  transport::ofi::Link* link_to(PeerId id);
  Step progress_network(Effort effort);
  void catch_up_remotely(Peer& other);
  void expect_background_work(PeerId id, std::size_t bytes);
  bool await_ring(os::Nanoseconds limit);
  bool any_remote_peer_unfinished();
  void leave_network();

  bootstrap::Job job_;
  bool crowded_anywhere_;
  bool network_within_node_ = false;
  os::Relaxed<bool> crowded_;  // this machine, counting the processes of other jobs that have been attached
  os::PointerTable<Peer> peers_;
  os::Relaxed<std::uint32_t> rounds_;
  Tasks tasks_;
  std::unique_ptr<transport::ofi::Endpoint, NetworkDeleter> network_;  // null in a job that does not use it
  os::Doorbell doorbell_;
  Directory directory_;
  Bedroom bedroom_;
  RequestPool requests_;
  Mailroom mailroom_;
  std::atomic<std::uint64_t> contexts_made_{0};
  os::Relaxed<Context> spread_;

  os::Lock lock_;  // for the rest, and for changes to peers_ and directory_
  std::vector<std::unique_ptr<Peer>> connected_;
  std::vector<os::Mapping> annexes_;
  std::vector<Request*> abandoned_;
  std::size_t release_abandoned_at_ = 0;
  os::Nanoseconds tidied_at_ = 0;

  Helper helper_;
};

}  // namespace baton::message
