#include "os/settings.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <optional>

#include "os/error.hpp"
#include "os/size_text.hpp"
#include "os/text.hpp"

namespace baton::os {
namespace {

template <class Entry>
std::vector<Entry*>& table() {
  static auto& entries = *new std::vector<Entry*>;  // never destroyed: exit handlers may still call MPI
  return entries;
}

template <class Entry>
void enter(Entry* entry) {
  const auto by_name = [](const Entry* left, const Entry* right) { return std::string_view(left->name) < right->name; };
  table<Entry>().insert(std::upper_bound(table<Entry>().begin(), table<Entry>().end(), entry, by_name), entry);
}

std::optional<std::int64_t> position_in(std::string_view choices, std::string_view word) {
  for (std::int64_t position = 0; !choices.empty(); ++position) {
    const std::string_view choice = choices.substr(0, choices.find('|'));
    if (choice == word) return position;
    choices.remove_prefix(std::min(choice.size() + 1, choices.size()));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::int64_t> parse_size(std::string_view word) {
  std::int64_t value = 0;
  const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || value < 0) return std::nullopt;
  const std::string_view unit = trim(word.substr(rest - word.data()));
  if (unit.empty()) return value;
  const auto position = position_in("k|kb|kib|m|mb|mib|g|gb|gib", unit);
  if (!position) return std::nullopt;
  const std::int64_t shift = 10 * (1 + *position / 3);
  if (value > std::numeric_limits<std::int64_t>::max() >> shift) return std::nullopt;
  return value << shift;
}

// NOLINTBEGIN(bugprone-exception-escape): a default that does not parse stops every program at once
Setting::Setting(const char* variable, Type kind, const char* fallback, const char* purpose, const char* words) noexcept
    : name(variable), type(kind), default_text(fallback), help(purpose), choices(words) {
  set(default_text);
  enter(this);
}
// NOLINTEND(bugprone-exception-escape)

void Setting::set(std::string_view text) {
  text = trim(text);
  const std::string word = lower_case(text);
  const auto require = [&](std::optional<std::int64_t> value, std::string_view expected) {
    if (!value) fail(Cause::kArgument, "{} is '{}', but must be {}", name, text, expected);
    return *value;
  };
  switch (type) {
    case Type::kSwitch:
      number_ = require(position_in("off|on|0|1|false|true|no|yes", word), "on or off") % 2;
      break;
    case Type::kNumber:
      number_ = require(parse_size(word), "a whole number from 0, with an optional K, M or G");
      break;
    case Type::kChoice:
      number_ = require(position_in(choices, word), fmt::format("one of {}", choices));
      break;
    case Type::kText:
      number_ = text.empty() ? 0 : 1;
      break;
  }
  text_ = text;
}

Counter::Counter(const char* label, const char* meaning) noexcept : name(label), help(meaning) { enter(this); }

const std::vector<Setting*>& settings() { return table<Setting>(); }
const std::vector<Counter*>& counters() { return table<Counter>(); }

void load_settings() {
  for (Setting* setting : settings()) {
    const char* text = std::getenv(setting->name);
    if (text != nullptr && !trim(text).empty()) setting->set(text);
  }
}

}  // namespace baton::os
