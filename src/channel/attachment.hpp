#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string_view>
#include <thread>

#include "channel/door.hpp"
#include "channel/table.hpp"
#include "os/counted.hpp"
#include "os/error.hpp"
#include "os/relaxed.hpp"

namespace baton::channel {

inline constexpr os::Nanoseconds kForever = std::numeric_limits<os::Nanoseconds>::max();

// One process's hold on a channel. It needs no engine and no job. Any thread may call any function. Whoever holds one
// of its frames must keep it alive.
//
// Its seat is a lock on one byte of the table's file, which the kernel drops once every thread of the process has
// stopped. A thread of its own answers the door, and frees the frames of seats that it finds unlocked.
class Attachment final : public os::Counted {
 public:
  // With a blueprint it makes the channel if there is none, and throws if the one that exists differs.
  Attachment(std::string_view name, const Blueprint* blueprint, os::Nanoseconds timeout);
  ~Attachment() override;

  // In a forked child it has no seat and no memory: it can only be dropped.
  [[nodiscard]] bool is_inherited() const { return inherited_; }
  [[nodiscard]] Table& table() const {
    if (inherited_) fail(Cause::kUnsupported, "a forked process must attach to the channel itself");
    return *reinterpret_cast<Table*>(table_.data());
  }
  [[nodiscard]] std::byte* data(int frame) const { return frames_.data() + frame * stride_; }

  // Table::take(), with waiting. Nothing if the time runs out or the stage has ended.
  std::optional<int> take(int stage, os::Nanoseconds timeout);
  // How long a wait polls before it sleeps.
  void set_polling(os::Nanoseconds time) { polling_ = time; }

 private:
  class Roll;

  void take_seat();
  [[nodiscard]] bool lock_seat(int seat, short type) const;
  void keep_house();
  void clear_empty_seats();

  Keys keys_;
  os::Mapping table_;
  os::Mapping frames_;
  std::size_t stride_ = 0;
  os::Descriptor lock_;  // the table's file, opened anew: locks belong to an opening, and all share that of `keys_`
  int seat_ = 0;
  bool inherited_ = false;
  os::Relaxed<os::Nanoseconds> polling_{5 * os::kMicrosecond};
  os::Descriptor stop_;  // an eventfd
  std::thread housekeeper_;
};

}  // namespace baton::channel
