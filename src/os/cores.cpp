#include "os/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <climits>
#include <span>

#include "os/error.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::os {
namespace {

constexpr int kUnlimited = INT_MAX;

using Mask = std::array<cpu_set_t, 8>;  // 8192 processors, the most that Linux supports

bool try_set_affinity(std::span<const int> processors) {
  Mask mask{};
  for (const int processor : processors) CPU_SET_S(processor, sizeof mask, mask.data());
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

// Both versions give microseconds of quota and of period; "max" and -1 mean no limit.
int quota_of_group(const std::string& folder, bool unified) {
  std::string text = read_small_file(folder + (unified ? "/cpu.max" : "/cpu.cfs_quota_us")).value_or("");
  if (!unified && parse_integer(text) > 0) text += " " + read_small_file(folder + "/cpu.cfs_period_us").value_or("");
  const auto words = split(text, " \n");
  if (words.size() != 2) return kUnlimited;
  const std::int64_t quota = parse_integer(words[0]).value_or(0);
  const std::int64_t period = parse_integer(words[1]).value_or(0);
  if (quota <= 0 || period <= 0) return kUnlimited;
  return static_cast<int>(std::clamp<std::int64_t>(quota / period, 1, kUnlimited));
}

// Every ancestor limits its descendants. A container may see its own group at the mount and none of the path.
int quota_of_path(const std::string& mount, std::string_view path, bool unified) {
  std::string folder = mount;
  int tightest = quota_of_group(folder, unified);
  for (const std::string_view name : split(path, "/")) {
    folder.append("/").append(name);
    tightest = std::min(tightest, quota_of_group(folder, unified));
  }
  return tightest;
}

}  // namespace

std::vector<int> allowed_processors() {
  Mask mask{};
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) fail_with_errno("cannot read the processor affinity");
  const auto count = static_cast<std::size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
  std::vector<int> processors;
  for (int processor = 0; processors.size() < count; ++processor) {
    if (CPU_ISSET_S(processor, sizeof mask, mask.data())) processors.push_back(processor);
  }
  return processors;
}

std::optional<int> processor_quota(const std::string& root) {
  const std::string groups = read_small_file(root + "/proc/self/cgroup").value_or("");
  int tightest = kUnlimited;
  for (std::string_view line : split(groups, "\n")) {  // number:controller,controller:path
    line.remove_prefix(line.find(':') + 1);
    const auto controllers = split(line.substr(0, line.find(':')), ",");
    const std::string_view path = line.substr(line.find(':') + 1);
    if (controllers.empty()) {
      tightest = std::min(tightest, quota_of_path(root + "/sys/fs/cgroup", path, true));
    } else if (std::ranges::count(controllers, "cpu") != 0) {
      tightest = std::min(tightest, quota_of_path(root + "/sys/fs/cgroup/cpu", path, false));
    }
  }
  return tightest == kUnlimited ? std::nullopt : std::optional(tightest);
}

int usable_cores() {
  return std::min(static_cast<int>(allowed_processors().size()), processor_quota().value_or(kUnlimited));
}

void move_to_share(int place, int places) {
  const std::vector<int> allowed = allowed_processors();
  if (bind_to_share(place, places)) try_set_affinity(allowed);
}

bool bind_to_share(int place, int places) {
  const std::vector<int> allowed = allowed_processors();
  const std::size_t first = place * allowed.size() / places;
  const std::size_t end = std::max(first + 1, (place + 1) * allowed.size() / places);
  return try_set_affinity(std::span(allowed).subspan(first, end - first));
}

}  // namespace baton::os
