// Seeded random traffic between real engines, against a reference matcher. The engines may all be in this process and
// stepped in random order, or each process of a job follows the same script and plays its own part.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "message/exchange.hpp"

namespace baton::testing {

class Traffic {
 public:
  // By rank; null for those of other processes.
  Traffic(std::uint64_t seed, std::vector<message::Engine*> engines)
      : random_(seed), engines_(std::move(engines)), ranks_(static_cast<int>(engines_.size())) {}

  void run(int steps) {
    for (; steps > 0; --steps) step();
    finish();
    check();
    for (const auto* operations : {&sends_, &receives_}) {
      for (const Operation& one : *operations) {
        if (one.request != nullptr) engines_[one.rank]->release(one.request);
      }
    }
  }

 private:
  using Label = message::Label;
  static constexpr std::array<message::Context, 3> kContexts{kContext, kContext + 4, message::kSpreadOverLanes + 4};

  struct Operation {
    int rank;
    Label label;
    std::size_t size;
    std::uint64_t seed = 0;  // of a send's pattern
    Bytes data{};
    message::Request* request = nullptr;  // null in other processes
    bool cancelled = false;               // these two are a send's
    bool checked = false;                 // some receive has accounted for it
  };

  void step() {
    const int rank = below(ranks_);
    const int choice = below(100);
    if (choice < 25) {
      start_send(rank, size());
    } else if (choice < 50) {
      const Label label{context(), below(4) == 0 ? message::kAnyTag : below(3),
                        below(6) == 0 ? message::kAnyPeer : below(ranks_)};
      const std::size_t first = size();
      start_receive(rank, label, std::max(first, size()));
    } else if (choice < 55) {
      cancel_one(below(2) == 0 ? sends_ : receives_);
    } else if (choice < 56) {
      for (int count = below(300); count > 0; --count) start_send(rank, below(40));
    } else {
      make_progress(engines_[rank], engines_[(rank + 1) % ranks_], choice, below(4));
    }
  }

  static void make_progress(message::Engine* engine, message::Engine* other, int choice, int rounds) {
    if (engine == nullptr) return;
    if (choice < 80) {
      engine->poll();
    } else if (choice < 90 || other == nullptr) {
      work(*engine, 1 + rounds);
    } else {  // two ranks wait at once
      engine->wait_until([&] { return work(*other, 1), rounds-- == 0; });
    }
  }

  // Cancels the receives that nothing will match, and receives every message that is left.
  void finish() {
    for (const message::Context context : kContexts) tell_all({}, context);  // behind every envelope
    for (Operation& receive : receives_) cancel(receive);
    complete(receives_);
    for (int rank = 0; rank < ranks_; ++rank) {
      for (const message::Context context : kContexts) {
        while (engines_[rank] != nullptr) {
          const auto seen = engines_[rank]->probe({context, message::kAnyTag, message::kAnyPeer});
          if (!seen) break;
          start_receive(rank, {context, seen->tag, seen->peer}, seen->bytes);
        }
      }
    }
    complete(receives_);
    complete(sends_);

    Bytes cancelled;
    for (const Operation& send : sends_) {
      cancelled.push_back(std::byte{send.request != nullptr && send.request->outcome.cancelled});
    }
    const std::vector<Bytes> by_rank = tell_all(cancelled, kContext);
    for (std::size_t index = 0; index < sends_.size(); ++index) {
      sends_[index].cancelled = by_rank[sends_[index].rank][index] != std::byte{};
    }
  }

  // The reference: in the order of their posting, each receive takes the earliest matching message left from its
  // source.
  void check() {
    for (const Operation& receive : receives_) {
      if (receive.request == nullptr) continue;
      const message::Outcome& got = receive.request->outcome;
      Bytes expected;
      if (!got.cancelled) {
        const Operation* send =
            take_earliest(receive, receive.label.peer == message::kAnyPeer ? got.peer : receive.label.peer);
        ASSERT_NE(send, nullptr);
        expected = pattern(std::min(send->size, receive.size), send->seed);
        ASSERT_EQ(got.peer, send->rank);
        ASSERT_EQ(got.tag, send->label.tag);
        ASSERT_EQ(got.bytes, expected.size());
        ASSERT_EQ(got.error, expected.size() < send->size ? Cause::kTruncated : Cause::kNone);
      }
      ASSERT_TRUE(starts_with(receive.data, expected));
      ASSERT_TRUE(starts_with(std::span(receive.data).subspan(expected.size()), blank(receive.size - expected.size())));
    }
    for (const Operation& send : sends_) {
      ASSERT_TRUE(engines_[send.label.peer] == nullptr || send.checked != send.cancelled);
    }
  }

  int below(int limit) { return static_cast<int>(random_() % limit); }
  message::Context context() { return kContexts[below(4) == 0 ? 1 + below(2) : 0]; }
  std::size_t size() {
    constexpr std::array<int, 8> kLimits{18, 200, 1100, 20'000, 70'000, 100'000, 200'000, 400'000};
    const int limit = below(200) == 0 ? 2 << 20 : kLimits[below(kLimits.size())];
    return limit - 1 - below(limit < 20 ? limit : limit / 2);
  }

  void start_send(int rank, std::size_t bytes) {
    Operation& send = sends_.emplace_back(Operation{rank, {context(), below(3), below(ranks_)}, bytes, random_()});
    const auto mode = below(8) == 0 ? message::SendMode::kSynchronous : message::SendMode::kStandard;
    if (engines_[rank] == nullptr) return;
    send.data = pattern(bytes, send.seed);
    send.request = engines_[rank]->start_send(send.label, buffer_of(send.data), mode);
  }
  void start_receive(int rank, Label label, std::size_t bytes) {
    Operation& receive = receives_.emplace_back(Operation{rank, label, bytes});
    if (engines_[rank] == nullptr) return;
    receive.data = blank(bytes);
    receive.request = engines_[rank]->start_receive(label, buffer_of(receive.data));
  }
  void cancel_one(std::deque<Operation>& operations) {
    if (operations.empty()) return;
    cancel(operations[operations.size() - 1 - below(std::min<int>(6, static_cast<int>(operations.size())))]);
  }
  void cancel(Operation& victim) {
    if (victim.request != nullptr) engines_[victim.rank]->cancel(*victim.request);
  }

  void complete(const std::deque<Operation>& operations) {
    const os::Nanoseconds deadline = os::now() + 100 * os::kSecond;
    for (const Operation& operation : operations) {
      while (operation.request != nullptr && !operation.request->done()) {
        invariant(os::now() < deadline, "every request finishes");
        bool any = false;
        for (message::Engine* engine : engines_) any |= engine != nullptr && engine->poll();
        if (!any) std::this_thread::yield();
      }
    }
  }

  // Each process gives bytes of the same length, and gets those of each rank, in the lane of `beside`.
  std::vector<Bytes> tell_all(const Bytes& own, message::Context beside) {
    std::deque<Operation> operations;
    for (int rank = 0; rank < ranks_; ++rank) {
      for (int peer = 0; peer < ranks_ && engines_[rank] != nullptr; ++peer) {
        const Label label{message::twin_of(beside), 0, peer};
        operations.push_back({rank, label, 0, 0, {}, engines_[rank]->start_send(label, buffer_of(own))});
        Operation& receive = operations.emplace_back(Operation{rank, label, 0, 0, blank(own.size())});
        receive.request = engines_[rank]->start_receive(label, buffer_of(receive.data));
      }
    }
    complete(operations);
    std::vector<Bytes> by_rank(ranks_);
    for (Operation& operation : operations) {
      if (!operation.data.empty()) by_rank[operation.label.peer] = std::move(operation.data);
      engines_[operation.rank]->release(operation.request);
    }
    return by_rank;
  }

  const Operation* take_earliest(const Operation& receive, int source) {
    for (Operation& send : sends_) {
      if (send.checked || send.cancelled || send.rank != source || send.label.peer != receive.rank ||
          send.label.context != receive.label.context ||
          (receive.label.tag != message::kAnyTag && receive.label.tag != send.label.tag)) {
        continue;
      }
      send.checked = true;
      return &send;
    }
    return nullptr;
  }

  std::mt19937_64 random_;
  std::vector<message::Engine*> engines_;
  int ranks_;
  std::deque<Operation> sends_;
  std::deque<Operation> receives_;
};

// `count` seeds, chosen by --gtest_random_seed, some of them with a small budget for unexpected messages.
template <class Run>
void for_each_seed(std::uint64_t count, Run run) {
  const std::uint64_t first = 1000 * static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed));
  for (std::uint64_t seed = first; seed < first + count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Override budget("BATON_UNEXPECTED_BUDGET", seed % 5 == 0 ? "50K" : "64M");
    run(seed);
  }
}

}  // namespace baton::testing
