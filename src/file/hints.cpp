#include "file/hints.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "os/text.hpp"

namespace baton::file {
namespace {

constexpr std::array kPolicyNames{"automatic", "enable", "disable"};
constexpr std::int64_t kLeastWindow = 64;
constexpr std::int64_t kMostWindow = 256 << 20;

void set_policy(Policy& policy, const std::string& value) {
  if (value == "automatic") policy = Policy::kAutomatic;
  if (value == "enable" || value == "true") policy = Policy::kEnable;
  if (value == "disable" || value == "false") policy = Policy::kDisable;
}

template <class Integer>
void set_within(Integer& number, const std::string& value, std::int64_t least, std::int64_t most) {
  const std::int64_t asked = os::parse_integer(value).value_or(0);
  if (asked > 0) number = static_cast<Integer>(std::clamp(asked, least, most));
}

void set_permissions(int& permissions, const std::string& value) {
  unsigned bits = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), bits, 8);
  if (error == std::errc{} && *end == '\0' && bits <= 0777) permissions = static_cast<int>(bits);
}

const char* name_of(Policy policy) { return kPolicyNames[static_cast<int>(policy)]; }

}  // namespace

void Hints::apply(const HintList& list, int ranks) {
  for (const auto& [key, text] : list) {
    const std::string value = os::lower_case(os::trim(text));
    if (key == "collective_buffering") {
      // It says only whether buffering may help.
      if (value == "false") reading.aggregate = writing.aggregate = Policy::kDisable;
      for (Policy* policy : {&reading.aggregate, &writing.aggregate}) {
        if (value == "true" && *policy == Policy::kDisable) *policy = Policy::kAutomatic;
      }
    }
    if (key == "cb_buffer_size") set_within(collective_window, value, kLeastWindow, kMostWindow);
    if (key == "cb_nodes") set_within(aggregators, value, 1, ranks);
    if (key == "romio_cb_read") set_policy(reading.aggregate, value);
    if (key == "romio_cb_write") set_policy(writing.aggregate, value);
    if (key == "romio_ds_read") set_policy(reading.sieve, value);
    if (key == "romio_ds_write") set_policy(writing.sieve, value);
    if (key == "ind_rd_buffer_size") set_within(reading.window, value, kLeastWindow, kMostWindow);
    if (key == "ind_wr_buffer_size") set_within(writing.window, value, kLeastWindow, kMostWindow);
    if (key == "file_perm") set_permissions(permissions, value);
  }
}

HintList Hints::describe() const {
  const bool buffering = reading.aggregate != Policy::kDisable || writing.aggregate != Policy::kDisable;
  return {{"collective_buffering", buffering ? "true" : "false"},
          {"cb_buffer_size", std::to_string(collective_window)},
          {"cb_nodes", std::to_string(aggregators)},
          {"romio_cb_read", name_of(reading.aggregate)},
          {"romio_cb_write", name_of(writing.aggregate)},
          {"romio_ds_read", name_of(reading.sieve)},
          {"romio_ds_write", name_of(writing.sieve)},
          {"ind_rd_buffer_size", std::to_string(reading.window)},
          {"ind_wr_buffer_size", std::to_string(writing.window)},
          {"file_perm", fmt::format("{:04o}", permissions)}};
}

}  // namespace baton::file
