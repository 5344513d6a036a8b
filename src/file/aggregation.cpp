#include "file/aggregation.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "file/coverage.hpp"
#include "file/verdict.hpp"
#include "message/engine.hpp"
#include "os/settings.hpp"

namespace baton::file {
namespace {

// Longer runs move faster by themselves than through another rank.
constexpr std::size_t kLongestAggregatedRun = 64 << 10;
constexpr Offset kNever = std::numeric_limits<Offset>::max();

os::Counter windows_served("file_windows_aggregated", "Windows of files that this rank read or wrote for its group.");

// Messages in flight between a rank and aggregators, or the other way.
class Messages {
 public:
  enum Flow : std::uint8_t { kToAggregator, kFromAggregator };

  explicit Messages(const Aggregation& job) : job_(job), engine_(job.ranks.engine()) {}
  Messages(const Messages&) = delete;
  ~Messages() { clear(); }

  template <class Value>
  void send(Flow flow, int rank, std::span<Value> values) {
    requests_.push_back(
        engine_.start_send(label(flow, rank), datatype::host_bytes(values.data(), values.size_bytes())));
  }
  // The request is valid until clear().
  template <class Value>
  const message::Request* receive(Flow flow, int rank, std::span<Value> values) {
    const datatype::Buffer buffer = datatype::host_bytes(values.data(), values.size_bytes());
    return requests_.emplace_back(engine_.start_receive(label(flow, rank), buffer));
  }

  Routine finish() {
    return job_.pause.until(Pause::For::kPeers,
                            [this] { return std::ranges::all_of(requests_, &message::Request::done); });
  }
  void check() const {
    for (const message::Request* request : requests_) {
      const Cause cause = request->outcome.error;
      if (cause != Cause::kNone) fail(cause, "data was lost between a rank and an aggregator: {}", describe(cause));
    }
  }
  void clear() {
    for (message::Request* request : requests_) {
      if (!request->done()) engine_.cancel(*request);
      engine_.release(request);
    }
    requests_.clear();
  }

 private:
  [[nodiscard]] message::Label label(Flow flow, int rank) const {
    return {job_.ranks.context(), static_cast<std::int32_t>(job_.number % (1U << 30) * 2 + flow),
            job_.ranks.peer(rank)};
  }

  const Aggregation& job_;
  message::Engine& engine_;
  std::vector<message::Request*> requests_;
};

// What a rank has in one window. Its runs follow unless there are none, and in a write so do their bytes.
struct Header {
  Range hull;
  std::size_t series = 0;
  std::size_t bytes = 0;
  Offset next_round = kNever;  // in which the rank sends headers again
};

struct Share {
  Header header;
  std::vector<Series> runs;
  std::span<std::byte> data;                // in a read, cut short at the end of the file
  const message::Request* reply = nullptr;  // in a read, from another rank
};

// What a rank has in one round: a share for each aggregator.
struct Offer {
  explicit Offer(const Aggregation& job) : shares(job.hints.aggregators), messages(job) {}

  Offset round = kNever;
  std::vector<Share> shares;
  Scratch scratch;
  Messages messages;
};

// Window w of the file belongs to aggregator w % aggregators, in round w / aggregators.
class Schedule {
 public:
  explicit Schedule(const Aggregation& job)
      : window_(static_cast<Offset>(job.hints.collective_window)),
        aggregators_(job.hints.aggregators),
        ranks_(job.ranks.size()) {}

  [[nodiscard]] int rank_of(int aggregator) const { return static_cast<int>(aggregator * ranks_ / aggregators_); }
  [[nodiscard]] Offset round_of(Offset offset) const { return offset / window_ / aggregators_; }
  [[nodiscard]] Offset start_of(Offset round) const { return round * aggregators_ * window_; }

 private:
  Offset window_;
  Offset aggregators_;
  Offset ranks_;
};

// A rank's work for the others. A failure goes on the record of the ranks whose data it lost, and the work goes on.
class Aggregator {
 public:
  explicit Aggregator(const Aggregation& job)
      : job_(job), me_(job.ranks.rank()), headers_(job.parts.size()), lost_(job.parts.size()), messages_(job) {
    for (std::size_t rank = 0; rank < headers_.size(); ++rank) {
      if (job.parts[rank].bytes != 0) headers_[rank].next_round = Schedule(job).round_of(job.parts[rank].hull.begin);
    }
    image_.get(job.hints.collective_window);
    packed_.get(job.hints.collective_window);
  }

  [[nodiscard]] Offset next_round() const { return std::ranges::min(headers_, {}, &Header::next_round).next_round; }

  // `own` is this rank's share, if it has an offer in the round.
  Routine serve(Offset round, Share* own) {
    own_ = own;
    co_await hear(round);
    if (clients_.empty()) co_return;
    windows_served.add();
    if (job_.direction == Direction::kWrite) {
      co_await write();
    } else {
      co_await read();
    }
  }

  [[nodiscard]] const Verdict& verdict_for(int rank) const { return lost_[rank] != 0 ? failure_ : success_; }

 private:
  // Finds the ranks that have data in the window, and the hull of it.
  Routine hear(Offset round) {
    clients_.clear();
    for (int rank = 0; rank < job_.ranks.size(); ++rank) {
      if (headers_[rank].next_round != round) continue;
      clients_.push_back(rank);
      if (rank == me_) {
        headers_[rank] = own_->header;
      } else {
        messages_.receive(Messages::kToAggregator, rank, std::span(&headers_[rank], 1));
      }
    }
    co_await messages_.finish();
    messages_.clear();
    std::erase_if(clients_, [&](int rank) { return headers_[rank].bytes == 0; });
    hull_ = {kNever, 0};
    for (const int rank : clients_) {
      hull_ = {std::min(hull_.begin, headers_[rank].hull.begin), std::max(hull_.end, headers_[rank].hull.end)};
    }
  }

  // Gives runs_ a client's runs, and `data` its bytes if it has sent any. One client at a time bounds the memory.
  Routine fetch(int rank, std::span<std::byte> data) {
    messages_.clear();
    runs_.resize(headers_[rank].series);
    messages_.receive(Messages::kToAggregator, rank, std::span(runs_));
    if (!data.empty()) messages_.receive(Messages::kToAggregator, rank, data);
    return messages_.finish();
  }

  Routine write() {
    const std::span<std::byte> image = image_.get(hull_.size());
    coverage_.reset(hull_);
    for (const int rank : clients_) {
      const std::span<std::byte> data = rank == me_ ? own_->data : packed_.get(headers_[rank].bytes);
      if (rank != me_) co_await fetch(rank, data);
      try {
        if (rank != me_) messages_.check();
        const std::vector<Series>& runs = rank == me_ ? own_->runs : runs_;
        scatter(data.data(), runs, image.data(), hull_.begin);
        coverage_.add(runs);
      } catch (const Error&) {
        note_loss(std::span(&rank, 1));
      }
    }
    try {
      coverage_.list(runs_);
      if (runs_.empty()) co_return;
      std::span<std::byte> data = image;
      if (runs_[0].first.length != image.size()) {
        data = packed_.get(image.size());
        data = data.first(gather(image, hull_.begin, runs_, data.data()));
      }
      co_await job_.sieve.write(runs_, data);
    } catch (const std::exception&) {
      note_loss(clients_);
    }
  }

  Routine read() {
    std::span<std::byte> image = image_.get(hull_.size());
    try {
      co_await job_.sieve.read(hull_.begin, image);
    } catch (const std::exception&) {
      note_loss(clients_);
      image = {};
    }
    for (const int rank : clients_) {
      if (rank == me_) continue;
      co_await fetch(rank, std::span<std::byte>());
      const std::span<std::byte> data = packed_.get(headers_[rank].bytes);
      messages_.send(Messages::kFromAggregator, rank, data.first(gather(image, hull_.begin, runs_, data.data())));
      co_await messages_.finish();
    }
    if (own_ != nullptr) own_->data = own_->data.first(gather(image, hull_.begin, own_->runs, own_->data.data()));
  }

  void note_loss(std::span<const int> ranks) {
    if (!failure_.failed()) failure_ = Verdict::of_current_exception(me_);
    for (const int rank : ranks) lost_[rank] = 1;
  }

  const Aggregation& job_;
  int me_;
  std::vector<Header> headers_;  // the latest of each rank
  std::vector<char> lost_;
  Verdict failure_;
  const Verdict success_;

  // Of the window in hand.
  Share* own_ = nullptr;
  std::vector<int> clients_;
  Range hull_;
  std::vector<Series> runs_;
  Coverage coverage_;
  Scratch image_;
  Scratch packed_;
  Messages messages_;
};

class Participant {
 public:
  explicit Participant(const Aggregation& job) : job_(job), schedule_(job), offers_{Offer(job), Offer(job)} {
    for (int index = 0; index < job.hints.aggregators; ++index) {
      if (schedule_.rank_of(index) == job.ranks.rank()) own_index_ = index;
    }
    if (own_index_ >= 0) aggregator_.emplace(job);
  }

  // Offers are made a round ahead, so that one aggregator can gather while another has the file.
  Routine run() {
    for (Offer& offer : offers_) make(offer);
    for (;;) {
      Offer& offer = *std::ranges::min_element(offers_, {}, &Offer::round);
      const Offset duty = aggregator_ ? aggregator_->next_round() : kNever;
      const Offset round = std::min(offer.round, duty);
      if (round == kNever) break;
      Share* own = aggregator_ && offer.round == round ? &offer.shares[own_index_] : nullptr;
      if (duty == round) co_await aggregator_->serve(round, own);
      if (offer.round != round) continue;
      co_await offer.messages.finish();
      retire(offer);
      make(offer);
    }
    co_await exchange_verdicts();
  }

 private:
  [[nodiscard]] Offset next_round() const {
    return job_.cursor.done() ? kNever : schedule_.round_of(job_.cursor.offset());
  }

  void divide(Offer& offer) {
    std::size_t total = 0;
    std::size_t span = 0;
    for (Share& share : offer.shares) {
      share.runs.clear();
      span += job_.hints.collective_window;
      const std::size_t bytes = job_.cursor.take_within(schedule_.start_of(offer.round), span, share.runs);
      share.header = {bytes != 0 ? hull_of(share.runs) : Range{}, share.runs.size(), bytes};
      total += bytes;
    }
    std::span<std::byte> rest = job_.direction == Direction::kWrite ? job_.stream.take(total, offer.scratch)
                                                                    : job_.stream.room(total, offer.scratch);
    for (Share& share : offer.shares) {
      share.data = rest.first(share.header.bytes);
      rest = rest.subspan(share.header.bytes);
    }
  }

  // A rank that cannot produce its data sends empty headers, as its last.
  void make(Offer& offer) {
    offer.round = withdrawn_ ? kNever : next_round();
    if (offer.round == kNever) return;
    try {
      divide(offer);
    } catch (const std::exception&) {
      note_failure();
      withdrawn_ = true;
      std::ranges::fill(offer.shares, Share{});
    }
    for (int index = 0; index < job_.hints.aggregators; ++index) {
      Share& share = offer.shares[index];
      const int rank = schedule_.rank_of(index);
      share.header.next_round = withdrawn_ ? kNever : next_round();
      share.reply = nullptr;
      if (index == own_index_) continue;
      offer.messages.send(Messages::kToAggregator, rank, std::span(&share.header, 1));
      if (share.header.bytes == 0) continue;
      offer.messages.send(Messages::kToAggregator, rank, std::span(share.runs));
      if (job_.direction == Direction::kWrite) {
        offer.messages.send(Messages::kToAggregator, rank, share.data);
      } else {
        share.reply = offer.messages.receive(Messages::kFromAggregator, rank, share.data);
      }
    }
  }

  void retire(Offer& offer) {
    try {
      offer.messages.check();
      for (const Share& share : offer.shares) {
        if (job_.direction == Direction::kWrite || past_end_ || failure_) break;
        const std::size_t bytes = share.reply != nullptr ? share.reply->outcome.bytes : share.data.size();
        job_.stream.put(share.data.first(bytes));
        past_end_ = bytes < share.header.bytes;
      }
    } catch (const std::exception&) {
      note_failure();
    }
    offer.messages.clear();
  }

  Routine exchange_verdicts() {
    const int me = job_.ranks.rank();
    std::vector<Verdict> verdicts(job_.parts[me].bytes != 0 ? job_.hints.aggregators : 0);
    Messages messages(job_);
    for (int index = 0; index < std::ssize(verdicts); ++index) {
      messages.receive(Messages::kFromAggregator, schedule_.rank_of(index), std::span(&verdicts[index], 1));
    }
    for (int rank = 0; aggregator_ && rank < job_.ranks.size(); ++rank) {
      if (job_.parts[rank].bytes == 0) continue;
      messages.send(Messages::kFromAggregator, rank, std::span(&aggregator_->verdict_for(rank), 1));
    }
    co_await messages.finish();
    if (failure_) std::rethrow_exception(failure_);
    messages.check();
    for (const Verdict& verdict : verdicts) verdict.enforce();
  }

  void note_failure() {
    if (!failure_) failure_ = std::current_exception();
  }

  const Aggregation& job_;
  Schedule schedule_;
  int own_index_ = -1;  // among the aggregators
  std::optional<Aggregator> aggregator_;
  std::array<Offer, 2> offers_;
  bool withdrawn_ = false;
  bool past_end_ = false;
  std::exception_ptr failure_;
};

}  // namespace

Summary total_of(std::span<const Summary> parts) {
  Summary total{.hull = {kNever, 0}};
  for (const Summary& part : parts) {
    if (part.bytes == 0) continue;
    total = {{std::min(total.hull.begin, part.hull.begin), std::max(total.hull.end, part.hull.end)},
             total.bytes + part.bytes,
             total.runs + part.runs,
             total.ascends & part.ascends};
  }
  return total;
}

// It pays where the ranks' runs lie among each other, and so thickly that a window holds many.
bool worth_aggregating(std::span<const Summary> parts, Policy policy) {
  const Summary total = total_of(parts);
  if (policy == Policy::kDisable || total.bytes == 0 || total.ascends == 0) return false;
  if (policy == Policy::kEnable) return true;
  double spanned = 0;
  for (const Summary& part : parts) spanned += static_cast<double>(part.hull.size());
  return spanned > static_cast<double>(total.hull.size()) && total.runs > parts.size() &&
         std::max(total.bytes, total.hull.size()) / total.runs <= kLongestAggregatedRun;
}

Routine aggregate(const Aggregation& aggregation) {
  Participant participant(aggregation);
  co_await participant.run();
}

}  // namespace baton::file
