// Notices the CUDA driver once the program has loaded it, at the least cost to programs that never do.
#include "memory/region.hpp"

#include <dlfcn.h>

#include <string>
#include <string_view>

#include "memory/cuda/allocation.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/driver_watch.hpp"
#include "os/settings.hpp"

namespace baton::memory {
namespace {

os::Setting enabled("BATON_GPU", os::Setting::Type::kSwitch, "on",
                    "Accept CUDA device memory. When off, every buffer is taken for host memory unasked.");

constinit link_map some_library{};
constinit link_map* const always_a_library = &some_library;
constinit link_map* const never_a_library = nullptr;

constinit std::atomic<bool> driver_seen{false};
// What libraries_loaded() was when the driver was last seen to be absent; 0 before the first look.
constinit std::atomic<std::uint64_t> searched_at{0};

// How many libraries the process has ever loaded.
std::uint64_t libraries_loaded() {
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* first, std::size_t /*size*/, void* result) {
        *static_cast<std::uint64_t*>(result) = first->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

struct Libraries {
  bool has_driver = false;
  std::string last;
};

Libraries list_libraries() {
  Libraries libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* result) {
        auto& found = *static_cast<Libraries*>(result);
        const std::string_view path = library->dlpi_name;
        found.has_driver |= path.substr(path.rfind('/') + 1).starts_with("libcuda.so");
        found.last = path;
        return 0;
      },
      &libraries);
  return libraries;
}

// The library is kept loaded, so that its link stays readable. That is done once only: doing it after each dlopen
// would stop a program from reloading its plug-ins. Programs that load more pay for libraries_loaded() instead.
void watch_behind(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  link_map* library = nullptr;
  if (handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, &library) == 0) {
    detail::next_library.store(&library->l_next, std::memory_order_relaxed);
  }
}

}  // namespace

bool driver_is_loaded() {
  if (driver_seen.load(std::memory_order_relaxed)) return true;
  const std::uint64_t loaded = libraries_loaded();
  if (loaded == searched_at.load(std::memory_order_relaxed)) return false;

  const Libraries libraries = list_libraries();
  if (libraries.has_driver && cuda::find_driver() != nullptr) {
    driver_seen.store(true, std::memory_order_relaxed);
    detail::next_library.store(&always_a_library, std::memory_order_relaxed);
    return true;
  }
  if (searched_at.exchange(loaded, std::memory_order_relaxed) == 0) watch_behind(libraries.last);
  return false;
}

constinit std::atomic<link_map* const*> detail::next_library{&always_a_library};

bool devices_enabled() { return enabled.on(); }

Kind detail::ask_kind(const void* address) {
  if (!enabled.on()) {
    next_library.store(&never_a_library, std::memory_order_relaxed);
    return Kind::kHost;
  }
  return !driver_is_loaded() || cuda::is_host_memory(address) ? Kind::kHost : Kind::kDevice;
}

}  // namespace baton::memory
