#include "trace/analysis.hpp"

#include <map>
#include <queue>
#include <set>
#include <tuple>

namespace baton::trace {
namespace {

constexpr std::size_t kMostTrafficRows = 256;
constexpr std::size_t kMostKindsOfWait = 500'000;  // two sites and a process; later kinds count only towards their site
constexpr std::size_t kMostWaitsOnPath = 1'000'000;
constexpr std::size_t kMostWindows = 100'000;
constexpr std::size_t kMostMovesAhead = 1'000'000;
constexpr std::size_t kMostPairsStalled = 500'000;

// Until the site's facts say better.
Activity guess_activity(std::string_view function) {
  const auto has = [&](std::string_view part) { return function.find(part) != std::string_view::npos; };
  if (has("_File_")) return Activity::kFile;
  if (has("_Win_")) return Activity::kOneSided;
  if (has("MPI_Init") || has("MPI_Finalize") || has("_Session_") || has("_Comm_") || has("_create") ||
      has("MPI_Pack") || has("MPI_Unpack"))
    return Activity::kOther;
  return Activity::kMessages;
}

class Analyst final : private Joiner::Listener {
 public:
  Analyst(const Catalog& catalog, std::optional<Timeline> timeline);

  void take(const TracedCall& call);
  Analysis finish();

 private:
  struct ThreadTotals {
    std::uint64_t calls = 0;
    Nanoseconds first = 0;
    Nanoseconds last = 0;
    double in_calls = 0;
    double waiting = 0;
    std::int32_t stopped_in = kNone;
  };
  struct Tally {
    double time = 0;
    std::uint64_t calls = 0;
  };
  // Whether it overlapped is known once every call that began before its middle has been seen.
  struct Move {
    bool operator<(const Move& other) const { return middle > other.middle; }

    Nanoseconds middle;
    double time;
    std::int32_t partner;
  };

  void take_fact(const TracedCall& call, std::int32_t process, const TimedFact& fact, SiteTotals& site);
  void add_traffic(std::int32_t from, std::int32_t to, double bytes);
  void take_move(const TracedCall& call, std::int32_t partner, const TimedFact& fact);
  void take_stall(std::int32_t process, std::int32_t peer, const TimedFact& fact);
  void judge_moves_before(Nanoseconds time);
  void judged(const Verdict& verdict) override;
  void delivered(const Delivery& delivery) override;
  void sum_processes();
  void sum_waits();
  void find_critical_path();

  const Catalog& catalog_;
  Analysis result_;
  Joiner joiner_;
  std::vector<ThreadTotals> threads_;
  std::vector<Nanoseconds> in_call_until_;  // by process
  std::priority_queue<Move> moves_;
  std::set<std::uint64_t> windows_;  // their contexts, where messages only carry out accesses that are counted already
  Table<Tally> waits_;
  std::map<std::pair<std::int32_t, std::int32_t>, Stalls> stalls_;
  Longest<Verdict, &Verdict::waited> longest_waits_{kMostWaitsOnPath};
  Moment last_end_;
};

Analyst::Analyst(const Catalog& catalog, std::optional<Timeline> timeline)
    : catalog_(catalog),
      joiner_(catalog, *this),
      threads_(catalog.threads.size()),
      in_call_until_(catalog.processes.size(), -1) {
  result_.timeline = std::move(timeline);
  result_.processes.resize(catalog.processes.size());
  for (const Site& site : catalog.sites) result_.sites.push_back({.activity = guess_activity(site.function)});
  Traffic& traffic = result_.traffic;
  traffic.band = std::max<std::size_t>(1, (catalog.processes.size() + kMostTrafficRows - 1) / kMostTrafficRows);
  traffic.size = (catalog.processes.size() + traffic.band - 1) / traffic.band;
  traffic.bytes.resize(traffic.size * traffic.size);
  traffic.messages.resize(traffic.bytes.size());
}

void Analyst::take(const TracedCall& call) {
  const std::int32_t process = catalog_.threads[call.thread].process;
  judge_moves_before(call.begin);
  SiteTotals nowhere;
  SiteTotals& site = call.site == kNone ? nowhere : result_.sites[call.site];
  if (!call.facts.empty() && call.facts.back().kind == Fact::kAccess && windows_.size() < kMostWindows) {
    windows_.insert(call.facts.back().context);
  }
  for (const TimedFact& fact : call.facts) take_fact(call, process, fact, site);
  if (call.site != kNone) {
    const auto length = static_cast<double>(call.end - call.begin);
    ThreadTotals& thread = threads_[call.thread];
    if (thread.calls++ == 0) thread.first = call.begin;
    thread.last = call.end;
    thread.in_calls += length;
    ++result_.calls;
    ++site.calls;
    site.time += length;
    in_call_until_[process] = std::max(in_call_until_[process], call.end);
    if (call.end >= last_end_.time) last_end_ = {call.end, call.thread, call.site};
    if (!call.returned && catalog_.threads[call.thread].pieces.back() != Thread::kGap) thread.stopped_in = call.site;
    if (call.returned) thread.stopped_in = kNone;
  }
  joiner_.take(call);
}

void Analyst::take_fact(const TracedCall& call, std::int32_t process, const TimedFact& fact, SiteTotals& site) {
  const auto bytes = static_cast<double>(fact.bytes);
  const auto partner = [&] { return catalog_.process_of(catalog_.processes[process], fact.peer); };
  const auto count = [&](double amount) {
    ++site.messages;
    site.bytes += amount;
  };
  const bool own = !is_library_context(fact.context) && (windows_.empty() || !windows_.contains(fact.context));
  switch (fact.kind) {
    case Fact::kSend:
      if (!own) return;
      count(bytes);
      add_traffic(process, partner(), bytes);
      ++result_.messages;
      result_.message_bytes += bytes;
      result_.rendezvous += fact.has(Fact::kRendezvous) ? 1 : 0;
      result_.on_device += fact.has(Fact::kDevice) ? 1 : 0;
      return;
    case Fact::kReceive:
      if (own) count(bytes);
      return;
    case Fact::kOffer:
      ++result_.offers;
      result_.offers_used += fact.has(Fact::kFailed) ? 0 : 1;
      return;
    case Fact::kCollective:
      if (site.activity == Activity::kMessages) site.activity = Activity::kCollective;
      if (site.activity == Activity::kCollective) count(std::max(bytes, static_cast<double>(fact.tag)));
      return;
    case Fact::kAccess:
      site.activity = Activity::kOneSided;
      count(bytes);
      if (fact.has(Fact::kOutgoing)) add_traffic(process, partner(), bytes);
      if (fact.has(Fact::kIncoming)) add_traffic(partner(), process, bytes);
      return;
    case Fact::kFile:
      count(bytes);
      result_.file_bytes += bytes;
      return;
    case Fact::kMove:
      return take_move(call, partner(), fact);
    case Fact::kStall:
      return take_stall(process, partner(), fact);
    case Fact::kStorage:
      result_.in_storage += static_cast<double>(fact.end - fact.begin);
      return;
    default:
      return;
  }
}

void Analyst::add_traffic(std::int32_t from, std::int32_t to, double bytes) {
  if (from == kNone || to == kNone) return;
  Traffic& traffic = result_.traffic;
  const std::size_t cell =
      traffic.band == 1 ? from * traffic.size + to : from / traffic.band * traffic.size + to / traffic.band;
  traffic.bytes[cell] += bytes;
  ++traffic.messages[cell];
}

// What a helper thread moves, and what a device has moved before the call began, cost this process no time.
void Analyst::take_move(const TracedCall& call, std::int32_t partner, const TimedFact& fact) {
  const Nanoseconds inside_from = call.site == kNone ? fact.end : std::clamp(call.begin, fact.begin, fact.end);
  result_.moving += static_cast<double>(fact.end - fact.begin);
  result_.overlapped += static_cast<double>(inside_from - fact.begin);
  const Nanoseconds inside = fact.end - inside_from;
  if (inside != 0 && partner != kNone && moves_.size() < kMostMovesAhead) {
    moves_.push({inside_from + inside / 2, static_cast<double>(inside), partner});
  }
}

void Analyst::take_stall(std::int32_t process, std::int32_t peer, const TimedFact& fact) {
  if (peer == kNone || (stalls_.size() == kMostPairsStalled && !stalls_.contains({process, peer}))) return;
  Stalls& stalls = stalls_.try_emplace({process, peer}, Stalls{process, peer}).first->second;
  const auto length = static_cast<double>(fact.end - fact.begin);
  ++stalls.count;
  stalls.time += length;
  stalls.longest = std::max(stalls.longest, length);
}

void Analyst::judge_moves_before(Nanoseconds time) {
  for (; !moves_.empty() && moves_.top().middle < time; moves_.pop()) {
    const Move& move = moves_.top();
    if (in_call_until_[move.partner] < move.middle) result_.overlapped += move.time;
  }
}

void Analyst::judged(const Verdict& verdict) {
  SiteTotals& site = result_.sites[verdict.call.site];
  if (result_.timeline) result_.timeline->add(verdict, site.activity);
  if (verdict.waited() == 0) return;
  const auto waited = static_cast<double>(verdict.waited());
  site.waiting += waited;
  threads_[verdict.call.thread].waiting += waited;
  longest_waits_.add(verdict);
  const std::uint64_t culprit = catalog_.threads[verdict.cause.thread].process;
  const Key key =
      Key::of(verdict.call.site, verdict.cause.site, culprit << 8 | static_cast<std::uint64_t>(verdict.delay));
  if (Tally* tally = waits_.size() < kMostKindsOfWait ? &waits_[key] : waits_.find(key)) {
    tally->time += waited;
    ++tally->calls;
  }
}

void Analyst::delivered(const Delivery& delivery) {
  if (result_.timeline) result_.timeline->add(delivery);
}

void Analyst::sum_processes() {
  std::vector<std::uint64_t> most_calls(result_.processes.size());
  for (std::size_t index = 0; index < threads_.size(); ++index) {
    const ThreadTotals& thread = threads_[index];
    const std::int32_t owner = catalog_.threads[index].process;
    ProcessTotals& process = result_.processes[owner];
    if (process.stopped_in == kNone) process.stopped_in = thread.stopped_in;
    result_.thread_time += static_cast<double>(thread.last - thread.first);
    if (thread.calls <= most_calls[owner]) continue;
    most_calls[owner] = thread.calls;
    process.span = static_cast<double>(thread.last - thread.first);
    process.in_calls = thread.in_calls;
    process.waiting = thread.waiting;
  }
}

void Analyst::sum_waits() {
  std::map<std::tuple<Delay, std::int32_t, std::int32_t>, Waits> sums;
  waits_.drain([&](const Key& key, const Tally& tally) {
    const Waits kind{static_cast<Delay>(key.low & 0xff), static_cast<std::int32_t>(key.high >> 32),
                     static_cast<std::int32_t>(key.high)};
    Waits& sum = sums.try_emplace({kind.delay, kind.site, kind.cause}, kind).first->second;
    sum.time += tally.time;
    sum.calls += tally.calls;
    if (tally.time <= sum.culprits_time) return;
    sum.culprit = static_cast<std::int32_t>(key.low >> 8);
    sum.culprits_time = tally.time;
  });
  for (const auto& [key, sum] : sums) result_.waits.push_back(sum);
  std::ranges::stable_sort(result_.waits, std::greater(), &Waits::time);
}

// From the last call backwards: a thread is on the path since it last waited, and before that, whoever it waited for.
void Analyst::find_critical_path() {
  result_.path_is_exact = longest_waits_.complete();
  std::vector<Verdict> waits = longest_waits_.take();
  const auto order = [](const Verdict& wait) { return std::pair(wait.call.thread, wait.cause.time); };
  std::ranges::sort(waits, {}, order);
  for (Moment at = last_end_; at.thread != kNone;) {
    const auto after = std::ranges::lower_bound(waits, std::pair(at.thread, at.time), {}, order);
    const bool waited = after != waits.begin() && after[-1].call.thread == at.thread;
    const Moment before = waited ? after[-1].cause : Moment{std::min(threads_[at.thread].first, at.time)};
    result_.critical_path.push_back({before.time, at});
    result_.processes[catalog_.threads[at.thread].process].on_critical_path +=
        static_cast<double>(at.time - before.time);
    at = before;
  }
  std::ranges::reverse(result_.critical_path);
}

Analysis Analyst::finish() {
  joiner_.finish();
  judge_moves_before(last_end_.time);
  result_.unjoined = joiner_.unjoined();
  result_.joins_overflowed = joiner_.overflowed();
  result_.span = last_end_.time;
  sum_processes();
  sum_waits();
  for (const auto& [pair, stalls] : stalls_) result_.stalls.push_back(stalls);
  std::ranges::stable_sort(result_.stalls, std::greater(), &Stalls::time);
  find_critical_path();
  return std::move(result_);
}

}  // namespace

Analysis analyse(Reader& reader, std::optional<Timeline> timeline) {
  Analyst analyst(reader.catalog(), std::move(timeline));
  while (const TracedCall* call = reader.next()) analyst.take(*call);
  return analyst.finish();
}

}  // namespace baton::trace
