// Recognises other launchers by the variables that they give their processes.
#pragma once

#include <string_view>

namespace baton::bootstrap {

// Whether only other launchers set this variable. Baton's launcher removes these, so a process that has one is
// nearer to another launcher than to Baton's.
bool is_foreign_variable(std::string_view name);

bool has_foreign_launcher();

// Throws if the variables say that this process is one of several.
void require_no_peers();

}  // namespace baton::bootstrap
