#include "message/speculation.hpp"

namespace baton::message {

std::optional<Offer> Offerer::offer(Request& receive) {
  for (std::uint16_t slot = 0; slot < transport::shm::kOfferSlots; ++slot) {
    if (offered_[slot] != nullptr) continue;
    if ((cancelled_slots_ >> slot & 1) != 0 && words_[slot].load() != open_words_[slot] + kOfferForgotten) continue;
    cancelled_slots_ &= ~(1U << slot);
    open_words_[slot] += kOfferGeneration;
    words_[slot].store(open_words_[slot], std::memory_order_relaxed);  // the Offer packet publishes it
    offered_[slot] = &receive;
    receive.offer_slot = static_cast<std::uint8_t>(slot);
    ++open_count_;
    return Offer{seen_, epoch_, slot, open_words_[slot], offers_made_++, {}, receive.label.context, receive.label.tag};
  }
  return std::nullopt;
}

void Offerer::spend(Request& receive) {
  offered_[receive.offer_slot] = nullptr;
  withdrawing_slots_ &= ~(1U << receive.offer_slot);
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

bool Offerer::withdraw(const Request& receive) {
  const std::uint32_t bit = 1U << receive.offer_slot;
  return (std::exchange(withdrawing_slots_, withdrawing_slots_ | bit) & bit) == 0;
}

Request* Offerer::withdrawn(std::uint32_t slot) {
  if ((withdrawing_slots_ >> slot & 1) == 0) return nullptr;
  Request* receive = offered_[slot];
  spend(*receive);
  return receive;
}

}  // namespace baton::message
