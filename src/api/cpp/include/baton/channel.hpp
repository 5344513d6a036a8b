// Streams of frames that pass between processes with no copy. docs/channels.md describes them.
//
// Only the two functions that take a Communicator need a Session.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "baton.hpp"

namespace baton {
inline namespace v1 {

using Timeout = std::chrono::nanoseconds;
inline constexpr Timeout kForever = Timeout::max();

// What acquire() does when no frame is free.
enum class WhenFull : std::uint8_t {
  kBlock,
  kDropOldest,  // it takes the oldest frame of the longest queue
};

// A stage's frames: `waiting` for a consumer and `held` by one now; `dropped` while they waited and `lost` with a
// process that died, so far. For the source, `waiting` counts the free frames.
using Tally = entry::Tally;

namespace detail {

// One owner of a process's attachment to a channel.
class Attached {
 public:
  explicit Attached(entry::Attachment* attachment) : attachment_(attachment) {}
  Attached(const Attached& other) : attachment_(other.attachment_) { entry::baton_channel_retain(attachment_); }
  Attached& operator=(Attached other) noexcept {
    std::swap(attachment_, other.attachment_);
    return *this;
  }
  ~Attached() { entry::baton_channel_release(attachment_); }

  [[nodiscard]] entry::Attachment* get() const { return attachment_; }

 private:
  entry::Attachment* attachment_;
};

inline std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace detail

// Borrows one frame of a channel. Unless it is passed on, it goes back to the channel's free frames.
class Frame {
 public:
  Frame(Frame&& other) noexcept : loan_(std::exchange(other.loan_, {})) {}
  Frame& operator=(Frame&& other) noexcept {
    const Frame old(std::exchange(loan_, std::exchange(other.loan_, {})));
    return *this;
  }
  ~Frame() {
    if (loan_.attachment != nullptr) entry::baton_frame_release(&loan_);
  }

  [[nodiscard]] std::byte* data() const { return loan_.data; }
  [[nodiscard]] std::size_t size() const { return loan_.bytes; }
  [[nodiscard]] std::size_t capacity() const { return loan_.capacity; }
  // As many whole items as size() holds.
  template <Item T = std::byte>
  [[nodiscard]] std::span<T> items() const {
    return {reinterpret_cast<T*>(data()), size() / sizeof(T)};
  }
  // It starts with its capacity. No byte moves or changes.
  void resize(std::size_t bytes) {
    if (bytes > capacity()) {
      throw Error(MPI_ERR_COUNT, "baton::resize: the size is " + std::to_string(bytes) + ", but the frame holds " +
                                     std::to_string(capacity()));
    }
    loan_.bytes = bytes;
  }

  // Frames are numbered from 0 as they leave the source.
  [[nodiscard]] std::uint64_t number() const { return loan_.number; }
  // A word of the program's own that travels with the frame. It starts as 0.
  [[nodiscard]] std::uint64_t tag() const { return loan_.tag; }
  void set_tag(std::uint64_t tag) { loan_.tag = tag; }

  // Hands it to the next stage of its route, if there is one. This object is then empty, as if moved from.
  void pass() { detail::check(entry::baton_frame_pass(&loan_)); }

 private:
  friend class Stage;
  explicit Frame(const entry::Loan& loan) : loan_(loan) {}

  entry::Loan loan_;
};

// A place where frames wait for consumers. Any number may take from it, and each frame goes to one.
class Stage {
 public:
  // The oldest frame. Nothing if the time runs out, or the stage has ended.
  [[nodiscard]] std::optional<Frame> take(Timeout timeout = kForever) const {
    entry::Loan loan;
    detail::check(entry::baton_stage_take(attached_.get(), number_, timeout.count(), &loan));
    if (loan.attachment == nullptr) return std::nullopt;
    return Frame(loan);
  }
  // The channel is finished, and no frame is on its way here.
  [[nodiscard]] bool has_ended() const { return survey().ended; }
  [[nodiscard]] Tally tally() const { return survey().tally; }

  // Until the stage ends, sends each frame to a rank that has called Channel::receive_from(), and then passes it on.
  // Returns how many.
  std::uint64_t send_to(const Communicator& comm, int destination, int tag = 0) const {
    std::uint64_t count = 0;
    detail::check(entry::baton_stage_send(attached_.get(), number_, comm.native(), destination, tag, &count));
    return count;
  }

 private:
  friend class Channel;
  Stage(const detail::Attached& attached, int number) : attached_(attached), number_(number) {}

  [[nodiscard]] entry::Survey survey() const {
    entry::Survey result;
    detail::check(entry::baton_stage_survey(attached_.get(), number_, &result));
    return result;
  }

  detail::Attached attached_;
  int number_;
};

// A process's attachment to a channel. Copies, stages and frames share it, and any thread may use them. The channel
// lasts while any process is attached.
class Channel {
 public:
  struct Options {
    std::size_t frame_bytes = 0;
    int frames = 8;
    std::vector<std::string> stages{};  // the first route goes through them all, in this order
    WhenFull when_full = WhenFull::kBlock;
    bool huge_pages = false;
  };

  // Makes this user's channel of that name, or attaches to it if it exists with the same options.
  Channel(const std::string& name, const Options& options) : source_(open(name, &options, {}), 0) {}
  // Attaches to it, and waits this long for another process to make it.
  explicit Channel(const std::string& name, Timeout timeout = std::chrono::seconds(10))
      : source_(open(name, nullptr, timeout), 0) {}

  // A frame to fill. Nothing if the time runs out, or the channel is finished.
  [[nodiscard]] std::optional<Frame> acquire(Timeout timeout = kForever) const { return source_.take(timeout); }
  [[nodiscard]] Stage stage(const std::string& name) const {
    int number = 0;
    detail::check(entry::baton_channel_stage(attachment(), name.c_str(), &number));
    return {source_.attached_, number};
  }

  // Frames that leave the source from now on visit these stages. Those under way keep the route that they have.
  void set_route(const std::vector<std::string>& stages) const {
    detail::check(entry::baton_channel_route(attachment(), detail::c_strings(stages).data(), stages.size()));
  }
  // No more frames can be acquired. Those under way complete their routes.
  void finish() const { detail::check(entry::baton_channel_finish(attachment())); }
  [[nodiscard]] bool is_finished() const { return source_.has_ended(); }
  // How many frames have left the source.
  [[nodiscard]] std::uint64_t sent() const { return source_.survey().sent; }
  [[nodiscard]] Tally tally() const { return source_.tally(); }

  // How long a wait of this attachment polls before it sleeps: 5 microseconds at first. It may be kForever.
  void set_polling(Timeout time) const { entry::baton_channel_poll(attachment(), time.count()); }

  // Acts as a producer of the frames that a rank sends with Stage::send_to(), until its stage ends. Returns how many.
  std::uint64_t receive_from(const Communicator& comm, int source, int tag = 0) const {
    std::uint64_t count = 0;
    detail::check(entry::baton_channel_receive(attachment(), comm.native(), source, tag, &count));
    return count;
  }

 private:
  static detail::Attached open(const std::string& name, const Options* options, Timeout timeout) {
    entry::Attachment* opened = nullptr;
    if (options == nullptr) {
      detail::check(entry::baton_channel_open(name.c_str(), nullptr, timeout.count(), &opened));
    } else {
      const std::vector<const char*> stages = detail::c_strings(options->stages);
      const entry::Blueprint blueprint{options->frame_bytes,
                                       options->frames,
                                       stages.data(),
                                       stages.size(),
                                       options->when_full == WhenFull::kDropOldest,
                                       options->huge_pages};
      detail::check(entry::baton_channel_open(name.c_str(), &blueprint, timeout.count(), &opened));
    }
    return detail::Attached(opened);
  }
  [[nodiscard]] entry::Attachment* attachment() const { return source_.attached_.get(); }

  Stage source_;
};

}  // namespace v1
}  // namespace baton
