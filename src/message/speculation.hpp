// Speculation: a receive offers its buffer before its message is sent, and the sender, by repeating the receiver's
// matching, learns where a message will land without waiting for an answer. It never changes which receive gets a
// message. These two state machines take events and return actions, and touch nothing but the shared offer words.
//
// On the network each side has words of its own, which decide nothing. There the receiver asks to withdraw an offer,
// and the sender, whose answer keeps its place among the envelopes, decides.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "message/request.hpp"
#include "message/wire.hpp"
#include "transport/shm/segment.hpp"

namespace baton::message {

using transport::shm::OfferWords;

// An offer word is a generation, which grows each time the receiver reuses the slot, plus one of these.
enum OfferState : std::uint32_t {
  kOfferOpen,       // left by compare-and-swap only
  kOfferPaired,     // by the sender
  kOfferCancelled,  // by the receiver, which may not reuse the slot yet: a later generation would read as "matched"
  kOfferForgotten,  // the sender has seen the cancel
  kOfferGeneration,
};

// The receiver's side, for one sender.
class Offerer {
 public:
  explicit Offerer(OfferWords& words) : words_(words) {}

  [[nodiscard]] std::size_t open_count() const { return open_count_; }
  // The number of the next envelope.
  [[nodiscard]] std::uint32_t seen() const { return seen_; }
  // Returns the number of this one.
  std::uint32_t count_envelope() { return seen_++; }

  // Call only if every earlier posted receive that could take the same message has been offered to this sender.
  // Returns the packet to send, with its destination still to fill in, or nothing if all slots are in use.
  std::optional<Offer> offer(Request& receive);
  // An envelope has matched the offered receive.
  void spend(Request& receive);
  // False if the sender has paired the offer. If true, send kWithdraw.
  bool cancel(Request& receive);
  // The same on the network, where the offer stands until it is matched or kWithdrawn comes. If true, send kWithdraw.
  bool withdraw(const Request& receive);
  // That has come. Returns the receive, which is now to be cancelled.
  Request* withdrawn(std::uint32_t slot);
  // kReset has arrived. Calls `voided` with each receive that was offered, and whether it was being withdrawn.
  template <class Voided>
  void reset(Voided voided) {
    for (Request* receive : offered_) {
      if (receive == nullptr) continue;
      const bool withdrawing = (withdrawing_slots_ >> receive->offer_slot & 1) != 0;
      spend(*receive);
      voided(*receive, withdrawing);
    }
    cancelled_slots_ = 0;
    ++epoch_;
  }

 private:
  OfferWords& words_;
  std::uint32_t seen_ = 0;
  std::uint16_t epoch_ = 0;
  std::uint32_t open_count_ = 0;
  std::uint32_t cancelled_slots_ = 0;
  std::uint32_t withdrawing_slots_ = 0;
  std::uint32_t offers_made_ = 0;
  std::array<Request*, transport::shm::kOfferSlots> offered_{};
  std::array<std::uint32_t, transport::shm::kOfferSlots> open_words_{};
};

// The sender's side, for one receiver. It remembers its last kHistory envelopes.
template <std::uint32_t kHistory>
class BasicPairer {
 public:
  static constexpr std::uint32_t kEagerSend = ~std::uint32_t{0};

  struct Action {
    enum Kind : std::uint8_t { kNothing, kPaired, kSendReset } kind = kNothing;
    std::uint32_t send = 0;  // for kPaired: the send's index, or kEagerSend
  };

  explicit BasicPairer(OfferWords& words) : words_(words) {}

  // The number of the next envelope.
  [[nodiscard]] std::uint32_t sent() const { return sent_; }
  [[nodiscard]] bool has_offers() const { return !offers_.empty(); }

  // An envelope has gone. Follow with pair_last() if has_offers().
  void record(Context context, std::int32_t tag, std::uint32_t send) {
    history_[sent_++ % kHistory] = {context, tag, send};
  }

  std::optional<Offer> pair_last() {
    Sent& envelope = history_[(sent_ - 1) % kHistory];
    const auto takes = [&](const Offer& offer) { return matches(offer, envelope); };
    for (auto next = offers_.begin(); (next = std::find_if(next, offers_.end(), takes)) != offers_.end();) {
      const Offer offer = *next;
      next = offers_.erase(next);
      if (pair(offer, envelope)) return offer;
    }
    return std::nullopt;
  }

  Action take_offer(const Offer& offer) {
    if (offer.epoch != epoch_) return {};
    if (sent_ - offer.seen > kHistory) {  // dropping this offer alone would let a later one take its message
      offers_.clear();
      ++epoch_;
      return {Action::kSendReset};
    }
    for (std::uint32_t number = offer.seen; number != sent_; ++number) {
      Sent& envelope = history_[number % kHistory];
      if (!matches(offer, envelope)) continue;
      const std::uint32_t send = envelope.send;
      return pair(offer, envelope) ? Action{Action::kPaired, send} : Action{};
    }
    offers_.push_back(offer);
    return {};
  }

  // kWithdraw has arrived.
  void forget_cancelled_offers() {
    std::erase_if(offers_, [&](const Offer& offer) { return forget_if_cancelled(offer, words_[offer.slot].load()); });
  }

  // The same on the network. If true, send kWithdrawn.
  bool withdraw(std::uint32_t slot) {
    return std::erase_if(offers_, [&](const Offer& offer) { return offer.slot == slot; }) != 0;
  }

  // The envelope with this number was cancelled, so the receiver will not match it.
  void cancel(std::uint32_t number) {
    if (sent_ - number <= kHistory) history_[number % kHistory].send = kSpent;
  }

 private:
  static constexpr std::uint32_t kSpent = kEagerSend - 1;

  struct Sent {
    Context context;
    std::int32_t tag;
    std::uint32_t send;
  };

  static bool matches(const Offer& offer, const Sent& envelope) {
    return envelope.send != kSpent && offer.context == envelope.context &&
           (offer.tag == kAnyTag || offer.tag == envelope.tag);
  }

  // Fails only against a cancel. A later generation means that the receiver has already made this very match.
  bool pair(const Offer& offer, Sent& envelope) {
    std::uint32_t word = offer.word;
    if (!words_[offer.slot].compare_exchange_strong(word, word + kOfferPaired) && forget_if_cancelled(offer, word)) {
      return false;
    }
    envelope.send = kSpent;
    return true;
  }

  bool forget_if_cancelled(const Offer& offer, std::uint32_t word) {
    if (word != offer.word + kOfferCancelled) return false;
    words_[offer.slot].store(offer.word + kOfferForgotten);
    return true;
  }

  std::uint32_t sent_ = 0;
  std::uint16_t epoch_ = 0;
  std::vector<Offer> offers_;  // unpaired, in the order of their receives; no more than there are slots
  OfferWords& words_;
  std::array<Sent, kHistory> history_{};
};

using Pairer = BasicPairer<64>;

// Stops the offers for a tag whose offers go unused, and tries again at growing intervals. Tags share 16 entries.
class OfferBackoff {
 public:
  bool allows(std::int32_t tag) {
    Entry& entry = entry_for(tag);
    if (entry.to_skip == 0) return true;
    --entry.to_skip;
    return false;
  }

  void note(std::int32_t tag, bool used) {
    Entry& entry = entry_for(tag);
    entry.misses = used ? 0 : std::min<std::uint16_t>(entry.misses + 1, kForgiven + kLongestSkipBits);
    entry.to_skip = entry.misses > kForgiven ? 1 << (entry.misses - kForgiven) : 0;
  }

 private:
  static constexpr std::uint16_t kForgiven = 4;
  static constexpr std::uint16_t kLongestSkipBits = 8;

  struct Entry {
    std::uint16_t misses = 0;  // in a row
    std::uint16_t to_skip = 0;
  };

  Entry& entry_for(std::int32_t tag) { return entries_[static_cast<std::uint32_t>(tag) * 0x9e3779b1 >> 28]; }

  std::array<Entry, 16> entries_{};
};

}  // namespace baton::message
