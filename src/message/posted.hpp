#pragma once

#include <cstdint>

#include "message/keyed_queues.hpp"
#include "message/request.hpp"

namespace baton::message {

// Receives that wait for a message: those that name one source, or those that name none. Messages usually come in the
// order of their receives, so receives are hashed only once some message has not been for the oldest, or they are many.
class PostedReceives {
 public:
  [[nodiscard]] bool empty() const { return unhashed_.empty() && hashed_count_ == 0; }
  [[nodiscard]] std::uint64_t ever_posted() const { return ever_posted_; }

  // Whether add() would allocate nothing.
  [[nodiscard]] bool has_room() const {
    return hashed_count_ == 0 ? unhashed_count_ < kMostUnhashed : hashed_.has_room(1);
  }

  [[gnu::always_inline]] void add(Request& receive) {
    receive.order = ever_posted_++;
    receive.become(Request::State::kPosted);
    if (hashed_count_ == 0 && ++unhashed_count_ <= kMostUnhashed) {
      unhashed_.push(receive);
    } else {
      hash(receive);
    }
  }

  [[gnu::always_inline]] void remove(Request& receive) {
    if (hashed_count_ == 0) {
      unhashed_.remove(receive);
      --unhashed_count_;
    } else {
      hashed_.remove(receive);
      --hashed_count_;
      if (receive.label.tag == kAnyTag) --any_tag_count_;
    }
    receive.become(Request::State::kMoving);
  }

  // The earliest that would take a message with this label, whose peer is spelt as the receives spell it.
  [[nodiscard, gnu::always_inline]] Request* first_for(const Label& label) {
    if (Request* oldest = unhashed_.front()) {
      if (oldest->label.context == label.context && (oldest->label.tag == label.tag || oldest->label.tag == kAnyTag)) {
        return oldest;
      }
      hash_all();
    }
    Request* exact = hashed_.front(label);
    if (any_tag_count_ == 0) return exact;
    Request* any_tag = hashed_.front({label.context, kAnyTag, label.peer});
    return exact == nullptr || (any_tag != nullptr && any_tag->order < exact->order) ? any_tag : exact;
  }

  // Whether a receive that has not been offered could take a message that one with this label could. `offered` is how
  // many have been. Errs towards yes for kAnyTag.
  [[nodiscard]] bool has_unoffered_rival(const Label& label, std::size_t offered);

 private:
  static constexpr std::size_t kMostUnhashed = 256;

  void hash(Request& receive);
  void hash_all();

  RequestQueue unhashed_;  // empty while any receive is hashed
  std::uint64_t ever_posted_ = 0;
  std::size_t unhashed_count_ = 0;
  std::size_t hashed_count_ = 0;
  std::size_t any_tag_count_ = 0;  // among the hashed
  KeyedQueues<Request, RequestTraits> hashed_;
};

// Which of a receive that names the source and one that names none was posted first. Either may be null.
inline Request* earlier(Request* named, Request* wildcard) {
  return wildcard == nullptr || (named != nullptr && named->wildcards_before <= wildcard->order) ? named : wildcard;
}

}  // namespace baton::message
