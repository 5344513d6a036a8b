#include "channel/bridge.hpp"

#include <utility>

#include "message/engine.hpp"

namespace baton::channel {
namespace {

using datatype::host_bytes;

// Goes ahead of each frame, so that the receiver takes one of its own only when there is something to put in it.
struct Notice {
  enum class Type : std::uint64_t { kRoom, kFrame, kEnd };  // the first goes the other way, once

  Type type;
  std::uint64_t bytes = 0;
  std::uint64_t tag = 0;
};

// Frees a frame that has not been passed on.
class Held {
 public:
  Held(Attachment& attachment, int stage) : table_(attachment.table()), frame_(attachment.take(stage, kForever)) {}
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    if (frame_) table_.release(*frame_);
  }

  explicit operator bool() const { return frame_.has_value(); }
  [[nodiscard]] int frame() const { return *frame_; }
  void pass(const Notice& notice) { table_.pass(*std::exchange(frame_, std::nullopt), notice.bytes, notice.tag); }

 private:
  Table& table_;
  std::optional<int> frame_;
};

void require_success(const message::Outcome& outcome) {
  if (outcome.error != Cause::kNone) fail(outcome.error, "a frame did not arrive: {}", describe(outcome.error));
}

Notice receive_notice(message::Engine& engine, const message::Label& label, bool of_room) {
  Notice notice{};
  const message::Outcome outcome = engine.receive(label, host_bytes(&notice, sizeof notice));
  if (outcome.error != Cause::kTruncated) require_success(outcome);
  if (outcome.error != Cause::kNone || outcome.bytes != sizeof notice || notice.type > Notice::Type::kEnd ||
      (notice.type == Notice::Type::kRoom) != of_room) {
    fail(Cause::kMismatch, "a message with tag {} came that is not from the other end of a bridge", label.tag);
  }
  return notice;
}

// Both ends find this out.
void require_room(std::uint64_t bytes, std::uint64_t room) {
  if (bytes <= room) return;
  fail(Cause::kTruncated, "a frame has {} bytes, but those of the receiving channel hold {}", bytes, room);
}

}  // namespace

std::uint64_t send_frames(Attachment& from, int stage, message::Engine& engine, const message::Label& label) {
  // Each send waits for its receive. So a full channel holds the sender back, and nothing is left for the engine to do
  // while this thread sleeps.
  const auto send = [&](const void* data, std::size_t bytes) {
    engine.send(label, host_bytes(data, bytes), message::SendMode::kSynchronous);
  };
  const std::uint64_t room = receive_notice(engine, label, true).bytes;
  for (std::uint64_t count = 0;; ++count) {
    Held held(from, stage);
    if (!held) {
      const Notice end{Notice::Type::kEnd};
      send(&end, sizeof end);
      return count;
    }
    const Label& sent = from.table().label(held.frame());
    const Notice notice{Notice::Type::kFrame, sent.bytes, sent.tag};
    engine.send(label, host_bytes(&notice, sizeof notice));
    require_room(notice.bytes, room);
    send(from.data(held.frame()), notice.bytes);
    held.pass(notice);
  }
}

std::uint64_t receive_frames(Attachment& to, message::Engine& engine, const message::Label& label) {
  const Notice room{Notice::Type::kRoom, to.table().blueprint().frame_bytes};
  engine.send(label, host_bytes(&room, sizeof room));
  std::uint64_t count = 0;
  for (Notice notice{}; (notice = receive_notice(engine, label, false)).type == Notice::Type::kFrame;) {
    require_room(notice.bytes, room.bytes);
    Held held(to, kSource);
    if (held) {
      require_success(engine.receive(label, host_bytes(to.data(held.frame()), notice.bytes)));
      held.pass(notice);
      ++count;
    } else {
      static_cast<void>(engine.receive(label, {}));  // the channel is finished, but the sender must not hang
    }
  }
  return count;
}

}  // namespace baton::channel
