#include "trace/sites.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "trace/link.hpp"
#include "trace/participant.hpp"

namespace baton::trace {
namespace {

// Their callers are the call sites that a user knows.
bool is_binding(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(std::array{"libbaton_fortran", "libmpifort", "libmpichfort", "libmpi_mpifh", "libmpi_use",
                                        "libmpicxx", "libmpichcxx", "libmpi_cxx"},
                             [&](const char* start) { return name.starts_with(start); });
}

struct Module {
  std::string path;  // empty for code that no file holds
  std::uintptr_t bias = 0;
};

Module module_of(const void* address) {
  Dl_info info;
  link_map* map = nullptr;
  if (dladdr1(address, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) return {};
  const std::unique_ptr<char, void (*)(void*)> path(
      realpath(*map->l_name == '\0' ? "/proc/self/exe" : map->l_name, nullptr), std::free);
  return {path ? path.get() : map->l_name, map->l_addr};
}

// The whole process's. It grows with the program's code, and so has no bound of its own.
class Registry {
 public:
  static Registry& instance() {
    static auto& registry = *new Registry;  // calls may come during exit
    return registry;
  }

  // The loader has a lock of its own, and may hold it while a constructor calls the library.
  bool in_binding(const void* address) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = bindings_.find(address); found != bindings_.end()) return found->second;
    }
    const bool answer = is_binding(module_of(address).path);
    const std::lock_guard lock(mutex_);
    return bindings_[address] = answer;
  }

  std::uint32_t number_of(const char* function, const void* address) {
    {
      const std::lock_guard lock(mutex_);
      const Numbers& numbers = numbers_[link_in_use()];
      if (const auto found = numbers.find({function, address}); found != numbers.end()) return found->second;
    }
    const Module module = module_or_script_of(address);
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - module.bias;
    const std::lock_guard lock(mutex_);
    Numbers& numbers = numbers_[link_in_use()];
    const auto [entry, added] = numbers.try_emplace({function, address}, numbers.size());
    if (added)
      tell_scribe(RecordType::kSite,
                  FieldWriter().number(entry->second).text(function).text(module.path).number(offset));
    return entry->second;
  }

  const void* site_in_script(std::string_view file, int line) {
    const std::lock_guard lock(mutex_);
    const auto [site, added] = script_lines_.emplace(file, line);
    if (added) scripts_[&*site] = {site->first, reinterpret_cast<std::uintptr_t>(&*site) - line};
    return &*site;
  }

 private:
  using Numbers = std::map<std::pair<const char*, const void*>, std::uint32_t>;

  Module module_or_script_of(const void* address) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = scripts_.find(address); found != scripts_.end()) return found->second;
    }
    return module_of(address);
  }

  std::mutex mutex_;
  std::set<std::pair<std::string, int>> script_lines_;  // their addresses are their sites
  std::map<const void*, Module> scripts_;               // by those, with biases that make the offset the line
  std::map<const void*, bool> bindings_;
  std::map<const Link*, Numbers> numbers_;
};

struct Search {
  const void* address;  // first the one in a binding, then the program's
  bool passed = false;  // the frame of the binding
  // Of the binding's outermost function.
  const void* const* frame_begin = nullptr;
  const void* const* frame_end = nullptr;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* state) {
  auto& search = *static_cast<Search*>(state);
  const auto* address = reinterpret_cast<const void*>(_Unwind_GetIP(context));
  search.passed |= address == search.address;
  const auto* stack = reinterpret_cast<const void* const*>(_Unwind_GetCFA(context));
  if (!search.passed || Registry::instance().in_binding(address)) {
    search.frame_begin = stack;
    return _URC_NO_REASON;
  }
  search.address = address;
  search.frame_end = stack;
  return _URC_END_OF_STACK;
}

// Where the program's return address is kept, or null. x86-64 has it at the top of the frame. AArch64 has it near the
// bottom, and lazy binding may have left a copy at the top.
[[gnu::no_sanitize_address]] const void* const* find_return_address(const Search& search) {
#if defined(__x86_64__)
  constexpr bool kFromTop = true;
#else
  constexpr bool kFromTop = false;
#endif
  for (std::ptrdiff_t step = 0; step < search.frame_end - search.frame_begin; ++step) {
    const void* const* at = kFromTop ? search.frame_end - 1 - step : search.frame_begin + step;
    if (*at == search.address) return at;
  }
  return nullptr;
}

}  // namespace

const void* site_in_script(std::string_view file, int line) { return Registry::instance().site_in_script(file, line); }

// Unwinding out of a binding takes a microsecond. So it is done once, and afterwards the program's return address is
// read from the same place in the stack, and believed if it is a known site of the same function.
[[gnu::noinline, gnu::no_sanitize_address]] std::uint32_t SiteCache::look_further(const char* function,
                                                                                  const void* address) {
  constexpr std::ptrdiff_t kFarthest = 512;  // words; further up, a frame of varying size could end the stack
  const auto* const frame = static_cast<const void* const*>(__builtin_frame_address(0));
  if (const Entry& entry = entry_for(address); entry.address == address && entry.function == function) {
    const void* const caller = frame[entry.caller_at];
    const Entry& known = entry_for(caller);
    if (known.address == caller && known.function == function && known.caller_at == 0) return known.number;
  }

  Search search{address};
  if (Registry::instance().in_binding(address)) _Unwind_Backtrace(visit_frame, &search);
  if (search.frame_end != nullptr && search.frame_end - frame <= kFarthest) {
    const void* const* at = find_return_address(search);
    if (at != nullptr) entry_for(address) = {address, function, 0, static_cast<std::uint32_t>(at - frame)};
  }
  const std::uint32_t number = Registry::instance().number_of(function, search.address);
  entry_for(search.address) = {search.address, function, number, 0};
  return number;
}

}  // namespace baton::trace
