#include "channel/attachment.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include "os/thread.hpp"

namespace baton::channel {
namespace {

constexpr int kMillisecondsBetweenRounds = 100;
// A process can be killed after it has passed a frame on and before it has rung.
constexpr os::Nanoseconds kLongestSleep = 250 * os::kMillisecond;

}  // namespace

// The attachments of this process. A forked child would keep their seats locked and their names taken after the parent
// has died, so it closes them.
class Attachment::Roll {
 public:
  static Roll& instance() {
    static Roll& roll = *new Roll;  // never destroyed: an attachment may be
    return roll;
  }

  std::mutex mutex;
  std::vector<Attachment*> members;

 private:
  Roll() {
    pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); }, [] { instance().disown(); });
  }

  void disown() {
    for (Attachment* member : members) {
      member->inherited_ = true;
      member->keys_ = {};
      member->lock_ = {};
      member->make_immortal();  // its thread and its mappings are not here
    }
    members.clear();
    mutex.unlock();
  }
};

Attachment::Attachment(std::string_view name, const Blueprint* blueprint, os::Nanoseconds timeout)
    : keys_(find_keys(name, blueprint, timeout)),
      table_(keys_.table, 0, sizeof(Table)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (!stop_) fail_with_errno("cannot make an eventfd");
  const Blueprint& found = table().blueprint();
  if (blueprint != nullptr && *blueprint != found) {
    fail(Cause::kMismatch, "channel '{}' exists, with {}; this process wants {}", name, found.describe(),
         blueprint->describe());
  }
  stride_ = found.stride();
  frames_ = os::Mapping(keys_.frames, 0, lseek(keys_.frames.get(), 0, SEEK_END));

  Roll& roll = Roll::instance();
  const std::lock_guard lock(roll.mutex);
  roll.members.reserve(roll.members.size() + 1);
  take_seat();
  housekeeper_ = os::start_thread("baton-channel", [this] { keep_house(); });
  roll.members.push_back(this);
}

Attachment::~Attachment() {
  eventfd_write(stop_.get(), 1);
  housekeeper_.join();
  Roll& roll = Roll::instance();
  const std::lock_guard lock(roll.mutex);
  std::erase(roll.members, this);
  keys_ = {};
  lock_ = {};
}

bool Attachment::lock_seat(int seat, short type) const {
  struct flock byte {};
  byte.l_type = type;
  byte.l_start = seat;
  byte.l_len = 1;
  return fcntl(lock_.get(), F_OFD_SETLK, &byte) == 0;
}

void Attachment::take_seat() {
  const std::string path = fmt::format("/proc/self/fd/{}", keys_.table.get());
  lock_ = os::Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!lock_) fail_with_errno(fmt::format("a channel needs /proc: cannot open {}", path));
  while (!lock_seat(seat_, F_WRLCK)) {
    if (errno != EAGAIN && errno != EACCES) fail_with_errno("cannot lock a seat in the channel");
    if (++seat_ == kSeats) fail(Cause::kUnsupported, "the channel has {} attachments, and may have no more", kSeats);
  }
  table().clear_seat(seat_);
}

// While this process has a seat locked, no newcomer can take it.
void Attachment::clear_empty_seats() {
  const std::bitset<kSeats> seats = table().seats_that_hold_frames();
  for (int seat = 0; seat < kSeats; ++seat) {
    if (!seats[seat] || seat == seat_ || !lock_seat(seat, F_WRLCK)) continue;
    table().clear_seat(seat);
    static_cast<void>(lock_seat(seat, F_UNLCK));
  }
}

void Attachment::keep_house() {
  std::array<pollfd, 2> entries{{{stop_.get(), POLLIN, 0}, {keys_.listener.get(), POLLIN, 0}}};
  for (std::size_t watched = entries.size(); entries[0].revents == 0; clear_empty_seats()) {
    const bool knocked = poll(entries.data(), watched, kMillisecondsBetweenRounds) > 0 && entries[1].revents != 0;
    watched = entries.size();
    try {
      if (knocked) answer_door(keys_);
    } catch (const Error&) {
      watched = 1;  // out of descriptors: leave the door to other processes for a round
    }
  }
}

std::optional<int> Attachment::take(int stage, os::Nanoseconds timeout) {
  constexpr int kTurnsPerLook = 16;  // at the clock
  Table& shared = table();
  if (const std::optional<int> frame = shared.take(stage, seat_); frame || timeout <= 0) return frame;

  const os::Nanoseconds start = os::now();
  const os::Nanoseconds polling = std::min<os::Nanoseconds>(polling_, timeout);
  while (os::now() - start < polling && !shared.has_ended(stage)) {
    for (int turn = 0; turn < kTurnsPerLook; ++turn) {
      if (const std::optional<int> frame = shared.take(stage, seat_)) return frame;
      os::relax();
    }
  }
  while (true) {
    const std::uint32_t armed = shared.bell(stage).arm();
    if (const std::optional<int> frame = shared.take(stage, seat_)) return frame;
    const os::Nanoseconds left = timeout - (os::now() - start);
    if (left <= 0 || shared.has_ended(stage)) return std::nullopt;
    shared.bell(stage).sleep(armed, std::min(left, kLongestSleep));
    // Arming again would cost the next ringer a system call.
    if (const std::optional<int> frame = shared.take(stage, seat_)) return frame;
  }
}

}  // namespace baton::channel
