// Numbers and names as people read them.
#pragma once

#include <string>
#include <string_view>

namespace baton::trace {

// Valid UTF-8 with no control characters, and of a bounded length: '?' stands in for anything else.
std::string printable(std::string_view text);
// A JSON string that is also safe inside an HTML script element. The text is printable.
std::string json_string(std::string_view text);

// Each to three figures: "1.25 ms", "64.0 KiB", "3.10 M".
std::string time_text(double nanoseconds);
std::string bytes_text(double bytes);
std::string count_text(double count);
// "1 rank", "2 ranks"
std::string counted(std::size_t count, const char* noun);
// "12%"; "0%" if the whole is nothing.
std::string share_text(double part, double whole);

}  // namespace baton::trace
