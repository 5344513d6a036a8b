// A second, small piece of shared memory, with a sheet for each rank of the job. Those on this machine fill in theirs:
// whether they have joined, their cards, and what they have long been waiting for. `baton status` finds it through
// /proc, so it needs no help from a launcher.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "bootstrap/exchange.hpp"
#include "os/clock.hpp"
#include "os/descriptor.hpp"
#include "os/mapping.hpp"

namespace baton::bootstrap {

// What a sleeping rank says about its wait.
struct WaitReport {
  os::Nanoseconds since = 0;
  std::uint32_t frame_count = 0;
  std::uint32_t peer_count = 0;
  std::array<std::uint64_t, 64> frames{};  // return addresses, the innermost first
  std::array<std::int32_t, 64> peers{};    // the lowest of the ranks that it waits for
  std::array<char, 512> what{};            // ends with a zero
  std::array<char, 32> call{};             // likewise; empty if only the frames tell
};

// Why a sleeping rank might wake even if no other rank of this machine does anything.
enum class Doubt : std::uint32_t {
  kNone,
  kWork,
  kThreads,
  kDebugger,
  kTimer,
  kNetwork,
  kOtherJobs,
  kSwitchedOff,
  kGuarded,
};

enum class Presence : std::uint32_t { kAbsent, kInside, kLeft };

// Only its own rank writes a sheet. All zeros is the initial state.
struct alignas(2048) Sheet {
  void post(const WaitReport& wait);
  // Nothing unless the rank is asleep.
  [[nodiscard]] std::optional<WaitReport> read() const;

  std::atomic<Presence> presence;
  std::atomic<std::uint32_t> card_end;  // the card's size + 1, stored with release; a futex
  std::array<std::byte, Exchange::kLargestCard> card;

  // See message/vigil.hpp.
  std::atomic<std::uint64_t> sleep;  // a number that no earlier sleep had, or 0 while awake
  std::atomic<std::uint64_t> rounds;
  std::atomic<Doubt> doubt;
  std::atomic<std::uint32_t> edition;  // odd while `report` is being written
  WaitReport report;

  // As of its latest step_off_shared_core().
  std::atomic<std::int32_t> core;  // 1 + where it was, or 0
  std::atomic<std::uint32_t> moves_seen;
};

class Bulletin final : public Exchange {
 public:
  static os::Descriptor make_file(std::uint64_t job, int size);
  // Where /proc shows those that the process has open.
  static std::vector<std::string> paths_in(pid_t process);

  // Throws if the file is not a bulletin of this version.
  explicit Bulletin(os::Descriptor file);

  // Makes that sheet this process's own. It stays marked as such until the process ends, however that happens.
  void enter_as(int rank);

  [[nodiscard]] const os::Descriptor& file() const { return file_; }
  [[nodiscard]] std::uint64_t job() const;
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Sheet& sheet(int rank) const { return reinterpret_cast<Sheet*>(mapping_.data())[rank + 1]; }
  [[nodiscard]] Sheet& own_sheet() const { return sheet(rank_); }
  // The living process, other than the caller, that has entered as that rank; 0 if it is in another pid namespace.
  [[nodiscard]] std::optional<pid_t> process_of(int rank) const;
  // Whether a process other than the caller has entered as that rank, and has ended without leaving.
  [[nodiscard]] bool has_died(int rank) const;
  // The job has a Guardian, and so is no MPI job.
  void mark_as_guarded();
  [[nodiscard]] bool is_guarded() const;
  // Counts the changes to the sheets' cores.
  [[nodiscard]] std::atomic_ref<std::uint32_t> moves() const;
  // True for the first process that asks, which is then the one to say why the job ends.
  bool claim_last_word();

  void publish(std::span<const std::byte> card) override;
  std::vector<std::byte> card_of(int rank) override;

 private:
  os::Descriptor file_;
  os::Mapping mapping_;
  int size_ = 0;
  int rank_ = -1;
};

}  // namespace baton::bootstrap
