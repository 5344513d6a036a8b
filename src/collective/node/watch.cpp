#include "collective/node/watch.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "collective/node/annex.hpp"
#include "collective/team_state.hpp"

namespace baton::collective {
namespace {

// Less than the time for which a waiting rank stays awake.
constexpr os::Nanoseconds kPatience = 400 * os::kMicrosecond;

std::vector<message::PeerId> witnesses(const Team& team, message::PeerId suspect) {
  std::vector<message::PeerId> peers;
  for (const auto group : {team.peers(), team.remote_peers()}) {
    const int size = static_cast<int>(group.size());
    if (size <= kCacheDomain) {
      peers.insert(peers.end(), group.begin(), group.end());
    } else {
      peers.insert(peers.end(), {group[(team.rank() + 1) % size], group[(team.rank() + size - 1) % size]});
    }
  }
  if (suspect != message::kAnyPeer) peers.insert(peers.begin(), suspect);
  const message::Engine& engine = team.engine();
  std::erase_if(peers, [&](message::PeerId peer) {
    return peer == engine.self() || engine.node_of(peer) != engine.node_of(engine.self());
  });
  return peers;
}

// Gives only the arguments that differ from `other`'s.
std::string describe_call(const Journal::Entry& entry, const Signature& other) {
  std::string text = entry.name.text.data();
  const Signature& own = entry.signature;
  if (own.refused) return text + " with different sizes for its own block";
  if (other.refused || !own.same_kind_as(other)) return text;
  if (own.root != other.root) text += fmt::format(" with root {}", own.root);
  if (own.bytes != other.bytes) text += fmt::format(" {} {} bytes", own.root != other.root ? "and" : "with", own.bytes);
  return text;
}

Error mismatch(const Team& team, const Journal::Entry& mine, message::PeerId peer, const Journal::Entry& theirs) {
  // Data for which there is no room is a truncation, as it would be in a message.
  Signature resized = theirs.signature;
  resized.bytes = mine.signature.bytes;
  const bool truncated = resized == mine.signature && theirs.signature.bytes > mine.signature.bytes;
  return {truncated ? Cause::kTruncated : Cause::kMismatch,
          fmt::format("ranks disagree about collective call {} of their group: rank {} called {}, but {} called {}",
                      mine.number, team.rank(), describe_call(mine, theirs.signature), team.describe(peer),
                      describe_call(theirs, mine.signature))};
}

}  // namespace

std::optional<Error> find_mismatch(Team& team, std::uint64_t number, message::PeerId suspect) {
  TeamState& state = team.state();
  const std::uint64_t agreed = suspect == message::kAnyPeer ? state.agreed.load(std::memory_order_relaxed) : number - 1;
  const std::vector<Journal::Entry> mine = state.annex.journal.read_own(team.context(), agreed);
  if (mine.empty()) return std::nullopt;

  std::uint64_t now_agreed = mine.front().number;
  for (const message::PeerId peer : witnesses(team, suspect)) {
    const std::vector<Journal::Entry> entries = Annex::of(team.engine(), peer).journal.read(team.context(), agreed);
    now_agreed = std::min(now_agreed, entries.empty() ? agreed : entries.front().number);
    for (const Journal::Entry& theirs : entries) {
      const std::uint64_t age = mine.front().number - theirs.number;  // a team's entries are numbered without gaps
      if (age >= mine.size() || mine[age].signature == theirs.signature) continue;
      now_agreed = std::min(now_agreed, theirs.number - 1);
      // Giving up before the turn would leave this rank a turn behind for good.
      if (theirs.number == number && suspect == message::kAnyPeer && mine[age].signature.by_board &&
          theirs.signature.by_board) {
        continue;
      }
      const bool news = !mine[age].signature.reported && !theirs.signature.reported;
      if (theirs.number == number || (number == kAnyCall && news)) {
        state.annex.journal.mark_reported(team.context(), theirs.number);
        team.engine().wake(peer);
        return mismatch(team, mine[age], peer, theirs);
      }
      if (news) team.engine().wake(peer);  // it may be stalled in that call, and asleep
    }
  }
  if (suspect == message::kAnyPeer) state.agreed.store(now_agreed, std::memory_order_relaxed);
  return std::nullopt;
}

void add_latecomers(message::Awaited& awaited, const Team& team, std::uint64_t number) {
  std::vector<message::PeerId> late = witnesses(team, message::kAnyPeer);
  std::erase_if(late, [&](message::PeerId peer) {
    return !Annex::of(team.engine(), peer).journal.read(team.context(), number - 1).empty();
  });
  awaited.add_peers(late, "to make the same call");
}

std::optional<Error> Watch::look_at_clock() {
  const os::Nanoseconds now = os::now();
  if (now < due_) return std::nullopt;
  const bool first = due_ == 0;
  due_ = now + kPatience;
  return first ? std::nullopt : find_mismatch(team_, number_);
}

}  // namespace baton::collective
