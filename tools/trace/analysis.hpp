// What a report says, found in one pass over a trace. Amounts of time are in nanoseconds.
#pragma once

#include <optional>
#include <vector>

#include "trace/timeline.hpp"

namespace baton::trace {

struct SiteTotals {
  std::uint64_t calls = 0;
  double time = 0;
  double waiting = 0;
  std::uint64_t messages = 0;  // sent or received, and accesses to windows and files
  double bytes = 0;
  Activity activity = Activity::kOther;
};

// Of the thread that made the most calls.
struct ProcessTotals {
  [[nodiscard]] double computing() const { return span - in_calls; }

  double span = 0;  // from its first call to its last
  double in_calls = 0;
  double waiting = 0;
  double on_critical_path = 0;      // by any thread
  std::int32_t stopped_in = kNone;  // the site of a call that never returned
};

// The calls of one site that waited for those of another.
struct Waits {
  Delay delay;
  std::int32_t site;
  std::int32_t cause;  // may be kNone
  double time = 0;
  std::uint64_t calls = 0;
  std::int32_t culprit = kNone;  // the process that was waited for longest
  double culprits_time = 0;
};

// A stretch of the critical path.
struct Leg {
  [[nodiscard]] Nanoseconds length() const { return end.time - begin; }

  Nanoseconds begin;
  Moment end;  // where the thread let the next one go on
};

// Bytes from each sender to each receiver. In a large job, `band` neighbouring processes share a row and a column.
struct Traffic {
  std::size_t band = 1;
  std::size_t size = 0;
  std::vector<double> bytes;
  std::vector<double> messages;
};

// The times that one process heard no acknowledgement from another over RDMA.
struct Stalls {
  std::int32_t process;
  std::int32_t peer;
  std::uint64_t count = 0;
  double time = 0;
  double longest = 0;
};

struct Analysis {
  std::uint64_t calls = 0;
  Nanoseconds span = 0;
  double thread_time = 0;  // the sum of each thread's span
  std::vector<SiteTotals> sites;
  std::vector<ProcessTotals> processes;
  std::vector<Waits> waits;    // longest first
  std::vector<Stalls> stalls;  // likewise
  Traffic traffic;

  std::uint64_t messages = 0;  // the program's own
  std::uint64_t rendezvous = 0;
  std::uint64_t on_device = 0;
  std::uint64_t unjoined = 0;
  bool joins_overflowed = false;
  double message_bytes = 0;
  std::uint64_t offers = 0;
  std::uint64_t offers_used = 0;
  double moving = 0;      // spent on the data of rendezvous
  double overlapped = 0;  // of that, while one of the two processes computed
  double file_bytes = 0;
  double in_storage = 0;

  std::vector<Leg> critical_path;  // in order
  bool path_is_exact = true;       // otherwise it follows only the longest waits
  std::optional<Timeline> timeline;
};

// It fills in `timeline` if given one.
Analysis analyse(Reader& reader, std::optional<Timeline> timeline = std::nullopt);

}  // namespace baton::trace
