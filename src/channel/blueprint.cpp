#include "channel/blueprint.hpp"

#include "os/error.hpp"
#include "os/mapping.hpp"

namespace baton::channel {
namespace {

std::string list_of_stages(const Blueprint& blueprint) {
  std::string list;
  for (int i = 0; i < blueprint.stages; ++i) list += fmt::format("{}{}", i == 0 ? "" : ", ", blueprint.names[i].data());
  return list;
}

}  // namespace

Blueprint::Blueprint(std::size_t bytes, int count, std::span<const char* const> stage_names, bool drops, bool huge)
    : frame_bytes(bytes), frames(count), stages(0), drops_oldest(drops), huge_pages(huge) {
  constexpr std::size_t kMostBytes = std::size_t{1} << 48;  // so that no product overflows
  if (bytes == 0 || bytes > kMostBytes) {
    fail(Cause::kArgument, "frame_bytes is {}, but must be from 1 to {}", bytes, kMostBytes);
  }
  if (count < 1 || count > kMostFrames) {
    fail(Cause::kArgument, "frames is {}, but must be from 1 to {}", count, kMostFrames);
  }
  if (stage_names.empty() || stage_names.size() > kMostStages) {
    fail(Cause::kArgument, "there are {} stages, but there must be from 1 to {}", stage_names.size(), kMostStages);
  }
  for (const std::string_view name : stage_names) {
    if (name.empty() || name.size() >= names[0].size()) {
      fail(Cause::kArgument, "a stage is named '{}', but a name has 1 to {} characters", name, names[0].size() - 1);
    }
    name.copy(names[stages++].data(), name.size());
    if (stage_named(name) != stages) fail(Cause::kArgument, "two stages are named '{}'", name);
  }
}

int Blueprint::stage_named(std::string_view name) const {
  for (int i = 0; i < stages; ++i) {
    if (name == names[i].data()) return i + 1;
  }
  fail(Cause::kArgument, "there is no stage '{}'; the channel has {}", name, list_of_stages(*this));
}

Route Blueprint::route_through(std::span<const char* const> stage_names) const {
  if (stage_names.size() > kMostStages) {
    fail(Cause::kArgument, "the route has {} stops, but may have {}", stage_names.size(), kMostStages);
  }
  Route route = 0;
  for (int shift = 0; const char* name : stage_names) {
    route |= static_cast<Route>(stage_named(name)) << shift;
    shift += 4;
  }
  return route;
}

Route Blueprint::first_route() const {
  Route route = 0;
  for (int stage = stages; stage > 0; --stage) route = route << 4 | stage;
  return route;
}

// Long frames start on a page, as direct I/O wants.
std::size_t Blueprint::stride() const {
  constexpr std::size_t kPage = 4096;
  return os::round_up(frame_bytes, frame_bytes < kPage ? os::kCacheLine : kPage);
}

std::string Blueprint::describe() const {
  return fmt::format("{} frames of {} bytes{}, {} when full, stages {}", frames, frame_bytes,
                     huge_pages ? " on huge pages" : "", drops_oldest ? "dropping" : "blocking", list_of_stages(*this));
}

}  // namespace baton::channel
