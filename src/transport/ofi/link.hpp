// Ordered packets between two processes on a network, and copies between their registered buffers.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "datatype/buffer.hpp"
#include "transport/ofi/frame_pool.hpp"
#include "transport/ofi/slow_wire.hpp"

namespace baton::transport::ofi {

class Endpoint;

// How to reach a process. It travels through the launcher.
struct Card {
  std::uint64_t secret;
  std::array<std::byte, 64> address;
  std::array<char, 32> provider;  // the texts end with a zero
  std::array<char, 32> device;
  std::array<char, 72> host;
};

// Keeps one buffer registered. Empty if the provider refused it.
class Registration {
 public:
  Registration() = default;
  Registration(Endpoint& endpoint, memory::Region region, Access access);
  Registration(Registration&&) = default;
  Registration& operator=(Registration&& other) noexcept {
    std::swap(endpoint_, other.endpoint_);
    std::swap(registered_, other.registered_);
    return *this;
  }
  ~Registration();

  explicit operator bool() const { return registered_.region != nullptr; }
  [[nodiscard]] RemoteBuffer remote() const { return registered_.remote; }

 private:
  friend class Link;

  Endpoint* endpoint_ = nullptr;
  Fabric::Registered registered_;
};

enum class Haste : std::uint8_t {
  kNone,     // in a burst, it may wait some microseconds to share a frame; it is read at the peer's next call
  kUrgent,   // it leaves at once, and is read even while the peer's program computes
  kCertain,  // the same, and it is never refused
};

// One thread at a time uses the public functions. The private ones need the endpoint's mutex.
class Link {
 public:
  Link(Endpoint& endpoint, int peer, const Card& card);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  [[nodiscard]] int peer() const { return peer_; }
  Endpoint& endpoint() { return endpoint_; }

  // Sends bytes [offset, offset + size) of a buffer, or returns false if the peer has too much unread.
  bool try_send(Header header, datatype::Buffer buffer, std::size_t offset, std::size_t size, Haste haste);
  [[nodiscard]] bool has_room(std::size_t size) const;

  // The next packet, or null. It and its payload last until consume().
  const Packet* next();
  static Packet open(const Packet& packet) { return packet; }
  void consume(const Packet& packet);

  enum class Direction : std::uint8_t { kRead, kWrite };
  // Copies between the starts of two buffers, which stay registered until finished_copy() gives the ticket back.
  void start_copy(Direction direction, const Registration& local, RemoteBuffer remote, std::size_t size,
                  std::uint32_t ticket);
  std::optional<std::uint32_t> finished_copy();

  // Has the endpoint's next scan visit this link if its user is busy with it, or has left something unread.
  void ask_for_visit(bool busy);

 private:
  friend class Endpoint;

  // The bytes of packets that a peer may have unread.
  static constexpr std::uint32_t kWindow = 1 << 20;

  // The packets of a frame that has arrived: copied out if they are few, and otherwise where they landed.
  struct Arrived {
    FrameHeader header{};
    std::vector<std::byte> copy;
    FrameBuffer* buffer = nullptr;

    [[nodiscard]] std::span<const std::byte> packets() const;
  };

  // It moves one piece at a time, so that frames get their turns in between.
  struct Copy : Operation {
    Direction direction;
    std::byte* local;
    void* descriptor;
    RemoteBuffer remote;
    std::size_t size;
    std::uint32_t ticket;
    std::size_t moved = 0;
    std::size_t piece = 0;  // in flight
  };

  FrameBuffer& frame_with_room(std::size_t bytes);
  void send_flags(std::uint32_t flags);
  // Hands the provider what it will take, and returns whether anything is left for a later try.
  bool push();
  void push_now();
  bool is_due(const Operation& operation);
  int submit(FrameBuffer& frame);
  int submit(Copy& copy);
  int send_guards();
  void guard_again();
  void frame_sent(FrameBuffer& frame);
  void piece_copied(Copy& copy);
  void frame_arrived(Arrived frame);
  void take_in_order(Arrived frame);
  void finish_reading();
  void discard(Arrived& frame);
  void break_off(std::string fault);

  [[nodiscard]] bool needs_attention() const;
  [[nodiscard]] bool watched() const { return used_ && leave_ != Leave::kAnswered && !peer_left_; }
  // Called at regular intervals. Returns how many have passed in silence.
  int beat();
  // Returns whether this process may exit as far as the peer is concerned.
  bool leave(bool impatient);
  void come_back();

  Endpoint& endpoint_;
  int peer_;
  Fabric::Address address_;
  std::uint64_t secret_;
  std::string host_;
  std::optional<SlowWire> slow_wire_;

  // The user's own.
  std::optional<Arrived> reading_;
  std::span<const std::byte> unread_;  // of that frame, after `current_`
  std::optional<Packet> current_;

  // Written under the endpoint's mutex, and glanced at without it.
  std::atomic<std::uint32_t> unacknowledged_{0};  // bytes sent that the peer has not reported as consumed
  std::atomic<bool> has_inbox_{false};
  std::atomic<bool> has_finished_{false};

  std::deque<FrameBuffer*> outgoing_;  // packets are added to the last
  std::uint32_t frames_sent_ = 0;
  std::uint32_t frames_in_flight_ = 0;
  std::uint32_t peer_consumed_ = 0;
  std::uint64_t burst_ = 0;  // the endpoint's burst that `sent_in_burst_` counts in
  std::uint32_t sent_in_burst_ = 0;
  int guards_owed_ = 0;  // to the last frame or piece, once nothing else is left to follow it

  std::deque<Arrived> inbox_;
  std::map<std::uint32_t, Arrived> early_;  // by number
  std::uint32_t frames_received_ = 0;
  std::uint32_t urgent_unread_ = 0;
  std::uint32_t consumed_ = 0;
  std::uint32_t consumed_reported_ = 0;

  std::list<Copy> copies_;  // only the first few move
  std::deque<std::uint32_t> finished_;

  enum class Leave : std::uint8_t { kStaying, kAsked, kAnswered };
  Leave leave_ = Leave::kStaying;  // sending a packet takes a goodbye back
  bool peer_left_ = false;
  bool used_ = false;
  bool spoke_ = false;  // since the last beat
  int silent_beats_ = 0;
  std::string fault_;  // once it has one, nothing more is sent

  bool unpushed_ = false;  // these two: it is on that list of the endpoint's
  bool to_visit_ = false;
  bool busy_ = false;
};

}  // namespace baton::transport::ofi
