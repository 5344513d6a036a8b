#pragma once

#include <cstdint>

#include "message/keyed_queues.hpp"
#include "message/request.hpp"

namespace baton::message {

// Receives that wait for a message: those that name one source, or those that name none.
class PostedReceives {
 public:
  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] std::uint64_t ever_posted() const { return ever_posted_; }

  void add(Request& receive) {
    queues_.push(receive);
    receive.become(Request::State::kPosted);
    receive.order = ever_posted_++;
    ++count_;
    if (receive.label.tag == kAnyTag) ++any_tag_count_;
  }

  void remove(Request& receive) {
    queues_.remove(receive);
    receive.become(Request::State::kMoving);
    --count_;
    if (receive.label.tag == kAnyTag) --any_tag_count_;
  }

  // The earliest that would take a message with this label, whose peer is spelt as the receives spell it.
  [[nodiscard]] Request* first_for(const Label& label) {
    Request* exact = queues_.front(label);
    if (any_tag_count_ == 0) return exact;
    Request* any_tag = queues_.front({label.context, kAnyTag, label.peer});
    return exact == nullptr || (any_tag != nullptr && any_tag->order < exact->order) ? any_tag : exact;
  }

  // Whether a receive that has not been offered could take a message that one with this label could. `offered` is how
  // many have been. Errs towards yes for kAnyTag. Only the last of a queue needs a look: had it been offered, so would
  // all before it.
  [[nodiscard]] bool has_unoffered_rival(const Label& label, std::size_t offered) {
    if (label.tag == kAnyTag) return count_ > offered;
    const auto unoffered = [](const Request* last) {
      return last != nullptr && last->offer_slot == Request::kNotOffered;
    };
    return unoffered(queues_.back(label)) ||
           (any_tag_count_ != 0 && unoffered(queues_.back({label.context, kAnyTag, label.peer})));
  }

 private:
  KeyedQueues<Request, RequestTraits> queues_;
  std::size_t count_ = 0;
  std::size_t any_tag_count_ = 0;
  std::uint64_t ever_posted_ = 0;
};

// Which of a receive that names the source and one that names none was posted first. Either may be null.
inline Request* earlier(Request* named, Request* wildcard) {
  return wildcard == nullptr || (named != nullptr && named->wildcards_before <= wildcard->order) ? named : wildcard;
}

}  // namespace baton::message
