#include "message/speculation.hpp"

namespace baton::message {

std::optional<Offer> Offerer::offer(Request& receive) {
  for (std::uint32_t slot = 0; slot < offered_.size(); ++slot) {
    if (offered_[slot] != nullptr) continue;
    if ((cancelled_slots_ >> slot & 1) != 0 && words_[slot].load() != open_words_[slot] + kOfferForgotten) continue;
    cancelled_slots_ &= ~(1U << slot);
    open_words_[slot] += kOfferGeneration;
    words_[slot].store(open_words_[slot], std::memory_order_relaxed);  // the Offer packet publishes it
    offered_[slot] = &receive;
    receive.offer_slot = static_cast<std::uint8_t>(slot);
    ++open_count_;
    return Offer{receive.label.context, receive.label.tag, seen_, epoch_, slot, open_words_[slot], {}};
  }
  return std::nullopt;
}

void Offerer::spend(Request& receive) {
  offered_[receive.offer_slot] = nullptr;
  receive.offer_slot = Request::kNotOffered;
  --open_count_;
}

bool Offerer::cancel(Request& receive) {
  std::uint32_t word = open_words_[receive.offer_slot];
  if (!words_[receive.offer_slot].compare_exchange_strong(word, word + kOfferCancelled)) return false;
  cancelled_slots_ |= 1U << receive.offer_slot;
  spend(receive);
  return true;
}

void Offerer::reset() {
  for (Request* receive : offered_) {
    if (receive != nullptr) spend(*receive);
  }
  cancelled_slots_ = 0;
  ++epoch_;
}

}  // namespace baton::message
