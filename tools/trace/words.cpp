#include "trace/words.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstdint>
#include <initializer_list>

namespace baton::trace {
namespace {

// Of the character that the text starts with; 0 if it is malformed or a control.
std::size_t character_size(std::string_view text) {
  const auto first = static_cast<std::uint8_t>(text[0]);
  if (first < 0x80) return first >= ' ' && first != 0x7f ? 1 : 0;
  const std::size_t size = std::countl_one(first);
  if (size < 2 || size > 4 || size > text.size()) return 0;
  std::uint32_t code = first & (0x7f >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const std::uint32_t least = size == 2 ? 0xa0 : size == 3 ? 0x800 : 0x10000;
  return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

std::string scaled(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f}{}", value, decimals, *unit);
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::size_t kLongest = 4096;
  std::string clean;
  while (!text.empty() && clean.size() < kLongest) {
    const std::size_t size = character_size(text);
    clean.append(size == 0 ? "?" : text.substr(0, size));
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return clean;
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char each : text) {
    if (std::string_view("\"\\<>&").find(each) == std::string_view::npos) {
      quoted += each;
    } else {
      quoted += fmt::format("\\u{:04x}", each);
    }
  }
  return quoted + '"';
}

std::string time_text(double nanoseconds) { return scaled(nanoseconds, 1000, {" ns", " us", " ms", " s"}); }
std::string bytes_text(double bytes) { return scaled(bytes, 1024, {" B", " KiB", " MiB", " GiB", " TiB"}); }
std::string count_text(double count) { return scaled(count, 1000, {"", " k", " M", " G"}); }
std::string counted(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string share_text(double part, double whole) { return fmt::format("{:.0f}%", whole > 0 ? 100 * part / whole : 0); }

}  // namespace baton::trace
