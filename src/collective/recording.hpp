// Schedules that are kept, because programs repeat their calls and recording a short one costs more than running it.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "collective/call.hpp"
#include "collective/schedule.hpp"
#include "os/counted.hpp"

namespace baton::collective {

// One rank's schedule for one call, with all that its steps refer to but the program's own memory.
class Recording final : public os::Counted {
 public:
  // `record` adds the call's steps to the schedule.
  Recording(const Call& call, auto record) : Recording(call) {
    record(schedule_);
    hold_layouts();
  }

  [[nodiscard]] Schedule& schedule() { return schedule_; }
  [[nodiscard]] const Reduction& reduction() const { return reduction_; }
  [[nodiscard]] std::size_t bytes_moved() const { return bytes_moved_; }

 private:
  friend class Recordings;

  explicit Recording(const Call& call);
  void hold_layouts();
  void hold(const datatype::Layout* layout);
  // Makes `call_` stand on its own, so that later calls can be compared with it.
  void remember(const Call& call);
  Blocks remember(const Blocks& blocks, std::vector<Buffer>& copy);
  [[nodiscard]] bool serves(const Call& call) const {
    return call_.pattern == call.pattern && call_.root == call.root && call_.in == call.in && call_.out == call.out &&
           call_.varying == call.varying && call_.in_place == call.in_place &&
           (call.reduction == nullptr || *call.reduction == reduction_) &&
           (call.neighbourhood == nullptr || has_neighbourhood(*call.neighbourhood));
  }
  [[nodiscard]] bool has_neighbourhood(const Neighbourhood& other) const;

  Call call_;
  Reduction reduction_;
  std::vector<Buffer> in_;
  std::vector<Buffer> out_;
  std::vector<int> sources_;
  std::vector<int> destinations_;
  bool axes_ = false;

  os::Ref<const Upcall> upcall_;
  std::vector<datatype::LayoutRef> layouts_;
  std::size_t bytes_moved_ = 0;
  Schedule schedule_;
};

// A team's latest recordings. The key is the whole call, addresses included, and a recording holds its layouts so that
// their addresses stay unique; only a newly registered algorithm makes them stale, and that drops them all. The oldest
// makes way. Only those with little scratch, all of it on the host, and no operator of the program's are kept.
class Recordings {
 public:
  // One that nobody else is using: a kept one, or else one made by `record`.
  os::Ref<Recording> take(const Call& call, auto record) {
    for (const os::Ref<Recording>& kept : kept_) {
      if (kept && kept->serves(call) && !kept->is_shared()) return kept;
    }
    os::Ref<Recording> made = os::make_ref<Recording>(call, record);
    consider(made, call);
    return made;
  }

 private:
  void consider(const os::Ref<Recording>& recording, const Call& call);

  std::array<os::Ref<Recording>, 4> kept_;
  std::size_t oldest_ = 0;
};

}  // namespace baton::collective
