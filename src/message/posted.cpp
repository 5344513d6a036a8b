#include "message/posted.hpp"

namespace baton::message {

// Only the last of a queue needs a look: had it been offered, so would all before it.
bool PostedReceives::has_unoffered_rival(const Label& label, std::size_t offered) {
  hash_all();
  if (label.tag == kAnyTag) return hashed_count_ > offered;
  const auto unoffered = [](const Request* last) {
    return last != nullptr && last->offer_slot == Request::kNotOffered;
  };
  return unoffered(hashed_.back(label)) ||
         (any_tag_count_ != 0 && unoffered(hashed_.back({label.context, kAnyTag, label.peer})));
}

void PostedReceives::hash(Request& receive) {
  if (!unhashed_.empty()) hash_all();
  hashed_.push(receive);
  ++hashed_count_;
  if (receive.label.tag == kAnyTag) ++any_tag_count_;
}

void PostedReceives::hash_all() {
  hashed_.make_room(unhashed_count_);
  unhashed_count_ = 0;
  RequestQueue waiting = std::exchange(unhashed_, {});
  while (Request* receive = waiting.front()) {
    waiting.remove(*receive);
    hash(*receive);
  }
}

}  // namespace baton::message
