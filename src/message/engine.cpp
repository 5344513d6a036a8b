// The engine's life, its peers, and what it offers to algorithms that meet in shared memory.
#include "message/engine.hpp"

#include <utility>

#include "os/random.hpp"

namespace baton::message {

Engine::Engine(bootstrap::Job job)
    : job_(std::move(job)),
      crowded_anywhere_(job_.crowded_anywhere()),
      crowded_(job_.ranks_on_machine() > job_.cores),
      doorbell_(os::random_number()),
      bedroom_(job_, crowded_),
      helper_(job_.cores >= 2 * job_.ranks_on_machine(), [this] { return help(); }) {
  {
    const os::Guard guard(lock_);
    for (PeerId id = 0; id < job_.size; ++id) peers_.push_back(nullptr);
    directory_.join(job_, std::move(job_.segment), doorbell_);
  }
  open_network();
}

Engine::~Engine() {
  if (network_) stop_network();
  helper_.stop();
  release_abandoned();
}

void Engine::withdraw() {
  if (network_) stop_network();
  helper_.stop();
  directory_.member(self()).pid = 0;  // which peers read before each direct copy
}

void Engine::attach(os::Descriptor segment, std::span<const ProcessName> members) {
  const os::Guard guard(lock_);
  // A member can knock as soon as the group is listed, so its place in the table must be there first.
  while (peers_.size() < directory_.size() + members.size()) peers_.push_back(nullptr);
  directory_.attach(std::move(segment), members, {job_.id, job_.rank}, doorbell_);
  if (trace::on()) {
    for (const ProcessName& name : members) trace::describe_peer(directory_.id_of(name), name.job, name.rank);
  }
  crowded_ = std::cmp_greater(directory_.size() - job_.size + job_.ranks_on_machine(), job_.cores);
}

// Lanes that the network or a segment lacks are served by those that it has.
Peer& Engine::connect(PeerId id, int lane) {
  static_assert(kLanes == transport::shm::kMostLanes);
  transport::ofi::Link* link = link_to(id);
  const Directory::Route& route = directory_.route(id);
  const int real_lane = link != nullptr ? 0 : lane % route.port->segment().lanes();
  Peer* first = lane != 0 ? &peer(id) : nullptr;
  Peer* served_by = real_lane != lane ? &peer(id, real_lane) : nullptr;
  const os::Hold hold(lock_);
  if (Peer* found = find_peer(id, lane)) return *found;
  if (served_by == nullptr) {
    const transport::shm::Seat seat{route.member, lane};
    connected_.push_back(link != nullptr
                             ? std::make_unique<Peer>(id, *link, requests_, mailroom_)
                             : std::make_unique<Peer>(id, *route.port, seat, requests_, mailroom_, crowded_));
    served_by = connected_.back().get();
  }
  if (first == nullptr) {
    peers_.set(id, served_by);
  } else {
    first->lanes[lane].store(served_by, std::memory_order_release);
  }
  return *served_by;
}

// Within a job, each rank counts in its own 2^36 values, half of them twins. Jobs start at random places among the
// 2^64. A trace tells messages apart by their numbers, which each lane counts for itself, so it gets only one.
Context Engine::fresh_context() {
  constexpr Context kReserved = 64;
  constexpr int kBitsPerRank = 36;
  const Context start = (job_.id >> kBitsPerRank) + self();
  const Context count = kReserved + 4 * contexts_made_.fetch_add(1, std::memory_order_relaxed);
  if (count >= kSpreadOverLanes) fail(Cause::kUnsupported, "this process has used up its {} contexts", count / 4);
  return (start << kBitsPerRank) + (trace::on() ? 0 : Context{spread_}) + count;
}

bool Engine::sharing_is_dear(PeerId id) {
  if (!directory_.shares_memory_with(id)) return true;
  const os::Section section;
  Peer& other = peer(id);
  const os::Hold hold(other.lock);
  return other.channel.sharing_is_dear();
}

transport::shm::CrossMemory& Engine::cross_memory(PeerId id) {
  const os::Section section;
  transport::Channel& channel = peer(id).channel;
  if (channel.remote()) fail(Cause::kUnsupported, "process {} is reached only through the network", id);
  return channel.shared().cross_memory();
}

bool Engine::can_access(PeerId id) {
  const os::Section section;
  return directory_.shares_memory_with(id) && peer(id).channel.can_access_peer();
}

void Engine::read(PeerId id, std::uint64_t address, std::span<std::byte> to) {
  if (!cross_memory(id).read(address, to)) fail_with_errno(fmt::format("cannot read the memory of process {}", id));
}

void Engine::write(PeerId id, std::uint64_t address, std::span<const std::byte> from) {
  if (!cross_memory(id).write(address, from)) fail_with_errno(fmt::format("cannot write the memory of process {}", id));
}

std::byte* Engine::annex(PeerId id) {
  if (!directory_.shares_memory_with(id)) fail(Cause::kUnsupported, "process {} is on another node", id);
  const os::Guard guard(lock_);
  annexes_.resize(directory_.size());
  const Directory::Route& route = directory_.route(id);
  if (annexes_[id].data() == nullptr) annexes_[id] = route.port->segment().map_annex(route.member);
  return annexes_[id].data();
}

os::Mapping Engine::map_shared(PeerId allocator, transport::shm::SharedRange range) {
  if (allocator >= job_.size) fail(Cause::kUnsupported, "processes of different jobs cannot map each other's memory");
  if (!directory_.shares_memory_with(allocator)) fail(Cause::kUnsupported, "process {} is on another node", allocator);
  return home().segment().map(range);
}

}  // namespace baton::message
