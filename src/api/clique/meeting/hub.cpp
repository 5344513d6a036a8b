#include "api/clique/meeting/hub.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <bit>
#include <list>
#include <memory>
#include <set>
#include <vector>

#include "os/local_socket.hpp"
#include "os/random.hpp"
#include "os/ranks_text.hpp"
#include "os/thread.hpp"

namespace baton::clique {
namespace {

using Kind = Message::Kind;

// Callers that have not yet given the secret. While there are this many, each has only a short time.
constexpr int kMostStrangers = 64;
constexpr os::Nanoseconds kPatienceWithStrangers = 2 * os::kSecond;
constexpr int kMostEntriesPerMember = 16;
// A waiting member looks at its line five times in this.
constexpr os::Nanoseconds kRollCallTime = os::kSecond;
constexpr int kTickMilliseconds = 100;

// Takes the same time wherever they differ.
bool is_same_secret(std::string_view given, std::span<const char> secret) {
  if (given.size() != secret.size()) return false;
  unsigned difference = 0;
  for (std::size_t index = 0; index < secret.size(); ++index) difference |= given[index] ^ secret[index];
  return difference == 0;
}

void list_addresses(Invitation& invitation) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_with_errno("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::size_t count = 0;
  for (const ifaddrs* each = first; each != nullptr && count < invitation.addresses.size(); each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    if ((each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING) continue;
    invitation.addresses[count++] = reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr.s_addr;
  }
}

os::Descriptor listen_on_network(Invitation& invitation) {
  list_addresses(invitation);
  os::Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (!listener || setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 ||  // on any address, and a free port
      getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    fail_with_errno("cannot listen for the members of a group");
  }
  invitation.port = address.sin_port;
  return listener;
}

class Hub {
 public:
  explicit Hub(Span span) {
    invitation_.name = os::random_number();
    invitation_.secret = std::bit_cast<std::array<char, 16>>(std::array{os::random_number(), os::random_number()});
    local_listener_ = PrivateSocket(os::listen_at(invitation_.socket_name()));
    if (span == Span::kAnyMachine) network_listener_ = PrivateSocket(listen_on_network(invitation_));
  }

  [[nodiscard]] const Invitation& invitation() const { return invitation_; }

  void serve() {
    while (!callers_.empty() || expects_callers()) {
      try {
        serve_round();
      } catch (const Error& error) {  // out of descriptors, say
        stop_listening();
        announce_fault(error);
        for (Caller& caller : callers_) caller.line.flush();
      }
    }
  }

 private:
  struct Caller {
    Line line;
    bool in_own_process = false;
    os::Nanoseconds since = os::now();
    int rank = -1;  // until it has joined
    int entries = 0;
    bool fenced = false;
    bool answered = false;
    bool dismissed = false;
  };
  struct RollCall {
    std::string complaint;
    os::Nanoseconds until;
  };

  // Ranks that are late for a group that has already failed should still learn why.
  [[nodiscard]] bool expects_callers() const { return local_listener_ && (!verdict_ || os::now() < listen_until_); }

  void serve_round() {
    const auto is_stranger = [](const Caller& caller) { return caller.rank < 0; };
    const bool crowded = std::ranges::count_if(callers_, is_stranger) >= kMostStrangers;
    std::vector<pollfd> entries;
    entries.reserve(callers_.size() + 2);
    for (const Caller& caller : callers_) entries.push_back({caller.line.socket().get(), caller.line.events(), 0});
    if (!crowded)
      entries.insert(entries.end(), {{local_listener_.get(), POLLIN, 0}, {network_listener_.get(), POLLIN, 0}});
    poll(entries.data(), entries.size(),
         crowded || roll_call_ || (callers_.empty() && verdict_) ? kTickMilliseconds : -1);

    auto entry = entries.begin();
    for (Caller& caller : callers_) {
      if ((entry++)->revents != 0) hear(caller);
      const bool unwanted = !local_listener_ || (crowded && os::now() - caller.since > kPatienceWithStrangers);
      caller.dismissed |= is_stranger(caller) && unwanted;
    }
    if (!crowded) admit();
    if (roll_call_) close_roll_call_if_due();
    for (Caller& caller : callers_) caller.line.flush();
    // Only now, since a leaver takes the closing of its line for a sign that the others have been told.
    callers_.remove_if([](const Caller& caller) { return caller.dismissed; });
  }

  void admit() {
    for (const PrivateSocket* listener : {&local_listener_, &network_listener_}) {
      os::Descriptor socket = *listener ? os::accept_from(listener->descriptor()) : os::Descriptor();
      if (!socket) continue;
      const bool local = listener == &local_listener_;
      if (local && os::peer_of(socket).uid != geteuid()) continue;
      const bool in_own_process = local && os::peer_of(socket).pid == getpid();
      callers_.push_back({Line(std::move(socket)), in_own_process});
      callers_.back().line.post({.kind = Kind::kGreeting, .number = invitation_.name});
    }
  }

  void stop_listening() {
    local_listener_ = {};
    network_listener_ = {};
  }

  void hear(Caller& caller) {
    while (!caller.dismissed) {
      const std::optional<Message> message = caller.line.receive();
      if (!message) break;
      caller.rank < 0 ? hear_stranger(caller, *message) : hear_member(caller, *message);
    }
    if (caller.dismissed || !caller.line.closed()) return;
    caller.dismissed = true;
    if (caller.rank >= 0) announce_fault(death_of(caller.rank));
  }

  void hear_stranger(Caller& caller, const Message& join) {
    if (join.kind != Kind::kJoin || !is_same_secret(join.text, invitation_.secret) || join.number > kMostRanks ||
        join.rank < 0 || std::cmp_greater_equal(join.rank, join.number)) {
      caller.dismissed = true;
      return;
    }
    caller.rank = join.rank;
    if (verdict_) caller.line.post(*verdict_);
    if (joined_.empty()) size_ = join.number;
    if (join.number != size_) {
      announce_fault({Cause::kArgument, fmt::format("rank {} takes the group to have {} ranks, but rank {} says {}",
                                                    join.rank, join.number, *joined_.begin(), size_)});
    } else if (!joined_.insert(join.rank).second) {
      announce_fault({Cause::kArgument, fmt::format("two members of the group claim to be rank {}", join.rank)});
    }
    if (caller.in_own_process) own_rank_ = join.rank;
    if (joined_.size() == size_) stop_listening();
  }

  void hear_member(Caller& caller, const Message& message) {
    switch (message.kind) {
      case Kind::kEntry:
        if (++caller.entries <= kMostEntriesPerMember) entries_.push_back({Kind::kEntry, caller.rank, 0, message.text});
        return;
      case Kind::kFence:
        if (!std::exchange(caller.fenced, true) && ++fenced_ == size_ && !verdict_) finish_fence();
        return;
      case Kind::kFault:
        return announce_fault(message.to_error());
      case Kind::kLeft:
        caller.dismissed = true;
        return announce({.kind = Kind::kLeft, .rank = caller.rank});
      case Kind::kRollCall:
        call_roll(message.text);
        [[fallthrough]];
      default:
        caller.answered = true;
    }
  }

  void finish_fence() {
    for (const Message& entry : std::exchange(entries_, {})) announce(entry);
    announce({.kind = Kind::kFence, .rank = own_rank_});
    for (Caller& caller : callers_) caller.fenced = false;
    fenced_ = 0;
  }

  void call_roll(const std::string& complaint) {
    if (roll_call_ || verdict_) return;
    std::vector<int> missing;
    for (int rank = 0; std::cmp_less(rank, size_); ++rank) {
      if (!joined_.contains(rank)) missing.push_back(rank);
    }
    if (!missing.empty()) {
      return announce_fault(
          {Cause::kPeerFailed, fmt::format("{}, waiting for {}", complaint, os::ranks_text(missing))});
    }
    roll_call_ = {complaint, os::now() + kRollCallTime};
    announce({.kind = Kind::kRollCall});
  }

  void close_roll_call_if_due() {
    std::vector<int> silent;
    for (const Caller& caller : callers_) {
      if (caller.rank >= 0 && !caller.answered && !caller.dismissed) silent.push_back(caller.rank);
    }
    if (!silent.empty() && os::now() < roll_call_->until) return;
    std::string reason = std::exchange(roll_call_, std::nullopt)->complaint;
    if (!silent.empty()) reason += fmt::format("; computing or stopped: {}", os::ranks_text(silent));
    announce_fault({Cause::kPeerFailed, reason});
  }

  void announce(const Message& message) {
    for (Caller& caller : callers_) {
      if (caller.rank >= 0) caller.line.post(message);
    }
  }

  void announce_fault(const Error& error) {
    constexpr os::Nanoseconds kTimeForLatecomers = 60 * os::kSecond;
    if (verdict_) return;
    verdict_ = Message::fault(error);
    listen_until_ = os::now() + kTimeForLatecomers;
    announce(*verdict_);
  }

  Invitation invitation_;
  PrivateSocket local_listener_;  // both are closed once all ranks have joined
  PrivateSocket network_listener_;
  os::Nanoseconds listen_until_ = 0;
  std::list<Caller> callers_;

  std::size_t size_ = 0;  // as the first member gave it
  std::set<int> joined_;
  int own_rank_ = -1;
  std::vector<Message> entries_;  // since the last fence
  std::size_t fenced_ = 0;
  std::optional<RollCall> roll_call_;
  std::optional<Message> verdict_;
};

}  // namespace

Invitation open_hub(Span span) {
  const auto hub = std::make_shared<Hub>(span);
  os::start_thread("baton-hub", [hub] {
    try {
      hub->serve();
    } catch (const std::bad_alloc&) {
      // The members see their lines close.
    }
  }).detach();
  return hub->invitation();
}

}  // namespace baton::clique
