#pragma once

#include <string>

namespace baton {

// The folder that holds bin/, lib/ and include/. It is found from the running program, so the tree can move.
std::string installation_root();

}  // namespace baton
