// The tables of settings and counters. Each is defined beside the code that uses it, at namespace scope, and enters
// its table when the library loads.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace baton::os {

// An environment variable BATON_<something>. Its value is the default until load_settings() has run.
class Setting {
 public:
  enum class Type : std::uint8_t {
    kSwitch,  // on/off, 1/0, true/false or yes/no
    kNumber,  // a whole number from 0, with an optional K, M or G for powers of 1024
    kChoice,  // one of `choices`, which are separated by '|'; number() is its position
    kText,
  };

  Setting(const char* name, Type type, const char* default_text, const char* help, const char* choices = "") noexcept;
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

  [[nodiscard]] bool on() const { return number_ != 0; }
  [[nodiscard]] std::int64_t number() const { return number_; }
  [[nodiscard]] const std::string& text() const { return text_; }

  // Ignores letter case and surrounding blanks. Throws an Error that names the setting and what it accepts.
  void set(std::string_view text);

  const char* const name;
  const Type type;
  const char* const default_text;
  const char* const help;
  const char* const choices;

 private:
  std::int64_t number_ = 0;
  std::string text_;
};

// Counts events off the small-message path, for tests, tools and BATON_COUNTERS.
class Counter {
 public:
  Counter(const char* name, const char* help) noexcept;

  // Not a locked instruction, which would wait for stores in flight: threads that race may lose a count.
  void add(std::uint64_t amount = 1) { value_.store(value() + amount, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t value() const { return value_.load(std::memory_order_relaxed); }

  const char* const name;
  const char* const help;

 private:
  std::atomic<std::uint64_t> value_{0};
};

// Both are sorted by name.
const std::vector<Setting*>& settings();
const std::vector<Counter*>& counters();

// Gives every setting the value in the environment, if there is one that is not empty.
void load_settings();

}  // namespace baton::os
