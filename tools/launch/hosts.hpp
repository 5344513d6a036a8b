// Lists of hosts as Hydra and Open MPI write them. Every host must be this machine; no name is looked up.
#pragma once

#include <string_view>

namespace baton::launch {

// Both return the slots that the text gives, where a host with no number has one, and throw if a host is remote.
int slots_in_host_list(std::string_view list);  // name[:slots],...
int slots_in_host_file(std::string_view text);  // lines of name[:slots] or name slots=N, and # comments

}  // namespace baton::launch
