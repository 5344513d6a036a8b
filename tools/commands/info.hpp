#pragma once

namespace baton::commands {

// `baton info`
void print_info();

}  // namespace baton::commands
