#include "api/clique/meeting/member.hpp"

#include <netinet/tcp.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "os/local_socket.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::clique {
namespace {

using Kind = Message::Kind;

constexpr int kTickMilliseconds = 100;
// How long a hub that may be stopped is given to act.
constexpr os::Nanoseconds kPatienceWithHub = 3 * os::kSecond;

// The same for the processes that can reach each other's Unix sockets.
std::string name_of_node() {
  struct stat network {};
  const std::optional<std::string> boot = os::read_small_file("/proc/sys/kernel/random/boot_id");
  if (!boot || stat("/proc/self/ns/net", &network) != 0) fail_with_errno("cannot identify this machine from /proc");
  return fmt::format("{}-{}", os::trim(*boot), network.st_ino);
}

// Lines on which a hub may answer. Addresses that lead elsewhere, as those of bridges do, are sorted out by the
// greeting.
std::vector<Line> dial(const Invitation& invitation) {
  std::vector<Line> lines;
  if (os::Descriptor local = os::connect_to(invitation.socket_name())) {
    if (const uid_t user = os::peer_of(local).uid; user != geteuid()) {
      fail(Cause::kUnsupported, "the group's id was made by user {}, but this process runs as user {}", user,
           geteuid());
    }
    lines.emplace_back(std::move(local));
    return lines;
  }
  for (const in_addr_t address : invitation.addresses) {
    if (address == 0) break;
    os::Descriptor remote(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const int on = 1;
    if (!remote || setsockopt(remote.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) {
      fail_with_errno("cannot make a TCP socket");
    }
    const sockaddr_in hub{.sin_family = AF_INET, .sin_port = invitation.port, .sin_addr = {address}, .sin_zero = {}};
    if (connect(remote.get(), reinterpret_cast<const sockaddr*>(&hub), sizeof hub) == 0 || errno == EINPROGRESS) {
      lines.emplace_back(std::move(remote));
    }
  }
  return lines;
}

}  // namespace

std::string describe_timeout(int rank, os::Nanoseconds timeout) {
  return fmt::format("rank {} timed out after {:g} s", rank, static_cast<double>(timeout) / os::kSecond);
}

Member::Member(const Invitation& invitation, int rank, int size, const Options& options)
    : rank_(rank), size_(size), options_(options), line_(call_hub(invitation)) {
  say({Kind::kJoin, rank, static_cast<std::uint64_t>(size), {invitation.secret.begin(), invitation.secret.end()}});
}

Line Member::call_hub(const Invitation& invitation) {
  std::vector<Line> lines = dial(invitation);
  while (!lines.empty()) {
    std::vector<pollfd> entries;
    entries.reserve(lines.size());
    for (const Line& line : lines) entries.push_back({line.socket().get(), POLLIN, 0});
    if (!pause(entries)) break;
    for (auto line = lines.begin(); line != lines.end();) {
      const std::optional<Message> greeting = line->receive();
      if (greeting && greeting->kind == Kind::kGreeting && greeting->number == invitation.name) return std::move(*line);
      line = greeting || line->closed() ? lines.erase(line) : line + 1;
    }
  }
  fail(Cause::kPeerFailed,
       "rank {} cannot reach the process that made the group's id: it has ended, no route leads to it, or the id has "
       "been used",
       rank_);
}

bool Member::pause(std::span<pollfd> entries) const {
  poll(entries.data(), entries.size(), kTickMilliseconds);
  if (options_.cancelled != nullptr && *options_.cancelled) {
    fail(Cause::kPeerFailed, "rank {} gave up while the group was forming", rank_);
  }
  return options_.timeout == kForEver || os::now() - began_ < options_.timeout;
}

void Member::wait_for_news(int other_socket) {
  std::array<pollfd, 2> entries{{{line_.socket().get(), line_.events(), 0}, {other_socket, POLLIN, 0}}};
  if (!pause(entries)) report_timeout(describe_timeout(rank_, options_.timeout) + " while the group was forming");
  const std::optional<Error> fault = listen(Waiting::kYes);
  const std::lock_guard lock(mutex_);
  if (fault && !fenced_) throw Error(*fault);  // one that follows the last fence is no longer about forming
}

bootstrap::Manager::Place Member::place() {
  put("baton-node", name_of_node());
  fence();
  Place place{.rank = rank_, .size = size_};
  for (int rank = 0; rank < size_; ++rank) place.node_by_rank.push_back(get(rank, "baton-node"));
  return place;
}

void Member::put(const std::string& key, const std::string& value) {
  const std::lock_guard lock(mutex_);
  line_.post({.kind = Kind::kEntry, .text = key + ' ' + value});
}

void Member::fence() {
  std::unique_lock lock(mutex_);
  say({.kind = Kind::kFence});
  for (; !std::exchange(fenced_, false); lock.lock()) {
    if (line_.closed()) {
      fail(Cause::kPeerFailed, "the process that made the group's id has ended, or has refused rank {}", rank_);
    }
    lock.unlock();
    wait_for_news();
  }
}

std::string Member::get(int rank, const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find({rank, key});
  if (found == entries_.end()) fail(Cause::kMismatch, "rank {} has not published its {}", rank, key);
  return found->second;
}

void Member::await(const os::Descriptor& socket) {
  for (pollfd entry{socket.get(), POLLIN, 0}; poll(&entry, 1, 0) <= 0;) wait_for_news(socket.get());
}

void Member::finalize() noexcept {
  const std::lock_guard lock(mutex_);
  if (std::exchange(said_goodbye_, true)) return;
  try {
    say({.kind = Kind::kLeft});
    for (const os::Nanoseconds since = os::now(); !line_.closed() && os::now() - since < kPatienceWithHub;) {
      pollfd entry{line_.socket().get(), POLLIN, 0};
      poll(&entry, 1, kTickMilliseconds);
      while (line_.receive()) {
      }
    }
  } catch (const std::bad_alloc&) {
    // The others take it for a death.
  }
}

void Member::abort(int /*status*/) noexcept { shutdown(line_.socket().get(), SHUT_RDWR); }

void Member::say(const Message& message) {
  line_.post(message);
  line_.flush();
}

void Member::take(const Message& message) {
  if (message.kind == Kind::kEntry) {
    const std::size_t blank = message.text.find(' ');
    entries_[{message.rank, message.text.substr(0, blank)}] = message.text.substr(blank + 1);
  } else if (message.kind == Kind::kFence) {
    fenced_ = true;
    rank_of_hub_ = message.rank;
  } else if (message.kind == Kind::kFault && !verdict_) {
    verdict_ = message.to_error();
  } else if (message.kind == Kind::kLeft) {
    left_.insert(message.rank);
  } else if (message.kind == Kind::kRollCall) {
    owes_answer_ = true;
  }
}

std::optional<Error> Member::listen(Waiting waiting) {
  const std::lock_guard lock(mutex_);
  if (verdict_ || said_goodbye_) return verdict_;
  while (const std::optional<Message> message = line_.receive()) take(*message);
  if (waiting == Waiting::kYes && std::exchange(owes_answer_, false)) line_.post({.kind = Kind::kHere});
  line_.flush();
  if (!verdict_ && line_.closed() && rank_of_hub_ >= 0 && !left_.contains(rank_of_hub_)) {
    verdict_ = death_of(rank_of_hub_);
  }
  if (!verdict_ && (line_.closed() || os::now() > verdict_due_)) verdict_ = own_timeout_;
  return verdict_;
}

bool Member::has_left(int rank) {
  const std::lock_guard lock(mutex_);
  return left_.contains(rank);
}

bool Member::has_lost_hub() {
  const std::lock_guard lock(mutex_);
  return line_.closed();
}

void Member::report(const Error& fault) {
  const std::lock_guard lock(mutex_);
  say(Message::fault(fault));
}

void Member::report_timeout(const std::string& complaint) {
  const std::lock_guard lock(mutex_);
  if (own_timeout_) return;
  own_timeout_.emplace(Cause::kPeerFailed, complaint);
  verdict_due_ = os::now() + kPatienceWithHub;
  say({.kind = Kind::kRollCall, .text = complaint});
}

}  // namespace baton::clique
