#include "commands/info.hpp"

#include <fmt/core.h>

#include "commands/probes.hpp"
#include "installation.hpp"
#include "launch/placement.hpp"
#include "os/cores.hpp"
#include "os/settings.hpp"

namespace baton::commands {
namespace {

void print_row(std::string_view name, std::string_view value) { fmt::print("  {:26}{}\n", name, value); }

void print_cores() {
  const std::vector<int> processors = os::allowed_processors();
  const std::vector<launch::Core> cores = launch::read_cores(processors);
  const std::optional<int> quota = os::processor_quota();
  fmt::print("\nCores\n");
  print_row("Allowed by affinity", fmt::format("{} (physical cores: {}, packages: {})", processors.size(), cores.size(),
                                               cores.back().package + 1));
  print_row("Allowed by cgroup quota", quota ? std::to_string(*quota) : "all");
  print_row("A job may keep busy", std::to_string(os::usable_cores()));
}

void print_copy_paths() {
  const auto print_path = [](std::string_view name, const Obstacle& obstacle) {
    print_row(name, obstacle ? "no (" + *obstacle + ")" : "yes");
  };
  const Obstacle attaching = try_cross_memory_attach();
  fmt::print("\nCopy paths\n");
  print_path("Shared memory", try_shared_memory());
  print_path("Cross-memory attach", attaching);
  if (attaching) print_row("", "Large messages go through shared memory instead.");
}

void print_settings() {
  fmt::print("\nSettings\n");
  for (const os::Setting* setting : os::settings()) {
    std::string notes;
    if (setting->text() != setting->default_text) notes += fmt::format("  (default: {})", setting->default_text);
    if (setting->type == os::Setting::Type::kChoice) notes += fmt::format("  [{}]", setting->choices);
    fmt::print("  {}={}{}\n      {}\n", setting->name, setting->text(), notes, setting->help);
  }
}

}  // namespace

void print_info() {
  os::load_settings();
  fmt::print("Baton {} in {}\n", BATON_VERSION, installation_root());
  print_cores();
  print_copy_paths();
  print_settings();
}

}  // namespace baton::commands
