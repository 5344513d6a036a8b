// Finds out whether a copy path works here, by using it as ranks do.
#pragma once

#include <optional>
#include <string>

namespace baton::commands {

// Why a path does not work; nothing if it does.
using Obstacle = std::optional<std::string>;

Obstacle try_shared_memory();

// Between two children of this process. A parent could attach where its children cannot.
Obstacle try_cross_memory_attach();

}  // namespace baton::commands
