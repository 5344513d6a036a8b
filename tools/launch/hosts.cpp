#include "launch/hosts.hpp"

#include <arpa/inet.h>
#include <sys/utsname.h>

#include <algorithm>
#include <string>

#include "launch/options.hpp"
#include "os/error.hpp"
#include "os/text.hpp"

namespace baton::launch {
namespace {

bool is_this_machine(const std::string& host) {
  if (in_addr address{}; inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  utsname machine{};
  uname(&machine);
  const std::string own = os::lower_case(machine.nodename);
  const auto is_short_for = [](const std::string& name, const std::string& full) {
    return full == name || full.starts_with(name + ".");
  };
  return is_short_for("localhost", host) || is_short_for(host, own) || is_short_for(own, host);
}

int slots_of_host(std::string_view entry) {
  const std::size_t colon = entry.find(':');
  const std::string_view host = entry.substr(0, colon);
  if (!is_this_machine(os::lower_case(host))) {
    fail(Cause::kUnsupported, "the host '{}' is not this machine, and Baton cannot start ranks on other hosts yet",
         host);
  }
  return colon == std::string_view::npos ? 1 : parse_count("the number of slots", entry.substr(colon + 1));
}

}  // namespace

int slots_in_host_list(std::string_view list) {
  int slots = 0;
  for (const std::string_view entry : os::split(list, ", ")) slots = std::min(slots + slots_of_host(entry), kMostRanks);
  return slots;
}

int slots_in_host_file(std::string_view text) {
  constexpr std::string_view kSlots = "slots=";
  int total = 0;
  for (const std::string_view line : os::split(text, "\r\n")) {
    const auto words = os::split(line.substr(0, line.find('#')), " \t");
    if (words.empty()) continue;
    int slots = slots_of_host(words.front());
    for (const std::string_view word : words) {
      if (os::lower_case(word).starts_with(kSlots)) slots = parse_count("slots", word.substr(kSlots.size()));
    }
    total = std::min(total + slots, kMostRanks);
  }
  return total;
}

}  // namespace baton::launch
