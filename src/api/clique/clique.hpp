// Groups of processes that no MPI launcher started, as NCCL's and PyTorch's are.
//
// One process makes an Id and passes it to the members by means of its own. Each member of each group has an engine to
// itself, so a process may be in many groups, may hold several ranks of one, and may use an MPI library as well.
//
// A group fails as a whole and for good: when a member dies, when an operation times out or waits for a member that has
// left, or when members disagree about a call. Operations that wait then throw an Error that names the rank, and so do
// all later ones. Once an operation has thrown, its buffers are free. Nothing here ends the process.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "collective/call.hpp"
#include "collective/team.hpp"
#include "os/clock.hpp"
#include "os/counted.hpp"

namespace baton::clique {

// Whoever knows it can join the group, so it is a secret.
struct Id {
  std::array<std::byte, 128> bytes{};
};

enum class Span : bool { kThisMachine, kAnyMachine };

// Good for one group. This process must live until the group has formed, but need not be a member.
Id make_id(Span span = Span::kAnyMachine);

inline constexpr os::Nanoseconds kForEver = 0;
inline constexpr int kAnyRank = -1;

struct Options {
  os::Nanoseconds timeout = kForEver;            // for forming the group, and then for each operation
  const std::atomic<bool>* cancelled = nullptr;  // another thread may set it, to make forming throw
};

// Where the program made this thread's next calls, for a trace: a return address, or a trace::site_in_script().
inline constinit thread_local const void* call_site = nullptr;

// A message to or from one rank. Those between two ranks with the same tag pair up in order, apart from collectives.
struct Transfer {
  enum class Direction : bool { kSend, kReceive };

  Direction direction = Direction::kSend;
  int peer = 0;  // a receive may have kAnyRank
  int tag = 0;   // not negative
  datatype::Buffer buffer;
};

// An operation that goes on while the program computes. Dropping it does not stop it.
class Work : public os::Counted {
 public:
  // These two throw what made it fail. wait() is false if `limit` passed first, which does not harm the operation.
  // Only with no limit may the caller do a collective's work itself.
  virtual bool test() = 0;
  virtual bool wait(os::Nanoseconds limit = kForEver) = 0;
  // Of a finished receive: the sender's rank.
  [[nodiscard]] virtual int source() const { return kAnyRank; }
};

// One rank of a group. Any thread may call any function. Collectives run one at a time, in the order of their calls,
// and match whether the other ranks run() or start() them.
class Clique {
 public:
  // Waits until all `size` ranks have called it, so ranks in one process need a thread each.
  static std::unique_ptr<Clique> form(const Id& id, int rank, int size, const Options& options = {});

  Clique(const Clique&) = delete;
  Clique& operator=(const Clique&) = delete;
  // Finishes the collectives that were started, and leaves. It does not wait for the other ranks to leave. A receive
  // that no message has reached is cancelled, even if a thread waits for it, and then throws without harm to related
  // groups. Any other unfinished transfer makes the group fail.
  ~Clique();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  // Ranks with the same number share a machine.
  [[nodiscard]] int node_of(int rank) const;

  // Buffers may be of any kind of memory. Each block must fill its room, except in a varying gather or scatter.
  void run(const collective::Call& call);
  // It needs nothing of the Call afterwards but the data.
  os::Ref<Work> start(const collective::Call& call);
  // Takes the place of one collective, with `steps` on this thread. They may use the team and its engine freely, and
  // wait with Engine::wait_until(), which throws if the group fails. Whatever they throw makes it fail.
  void run(const collective::Name& name, const std::function<void(collective::Team&)>& steps);

  // Starts them all, and waits for them all. A message that differs in length from its receive is an error.
  void run(const collective::Name& name, std::span<const Transfer> transfers);
  os::Ref<Work> start(const collective::Name& name, const Transfer& transfer);

  // A collective. Ranks of one colour form a group that fails independently of this one, ordered by key and then by
  // rank. A negative colour gives null.
  std::unique_ptr<Clique> split(int color, int key, const Options& options = {});
  // Called by `ranks` alone, which are distinct. Their group shares this one's engine, and so costs next to nothing,
  // but the two fail together and errors give ranks as this one does. Either may outlive the other.
  std::unique_ptr<Clique> subset(std::span<const int> ranks, os::Nanoseconds timeout = kForEver);

  void set_timeout(os::Nanoseconds timeout);
  // Why the group has failed, if it has. It does not wait, but makes system calls.
  [[nodiscard]] std::optional<Error> failure();
  // Makes the group fail at this rank, and returns once no thread is at work in it. If nothing was in progress, the
  // other ranks only see this one leave. Not to be called from `steps`.
  void abort();
  // Makes it fail at every rank, for a reason of the caller's. It does not wait.
  void fail(const Error& error);

 private:
  struct State;
  explicit Clique(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
  int rank_;
  int size_;
};

}  // namespace baton::clique
