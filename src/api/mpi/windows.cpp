// Making, describing and synchronising windows, and MPI_Alloc_mem.
#include <pthread.h>

#include <array>
#include <bit>
#include <climits>
#include <mutex>
#include <unordered_map>

#include "api/mpi/arguments.hpp"
#include "api/mpi/environment.hpp"
#include "api/mpi/group.hpp"
#include "api/mpi/runtime.hpp"
#include "api/mpi/win.hpp"
#include "memory/device/allocator.hpp"
#include "os/text.hpp"

namespace baton::mpi {
namespace {

using window::Flavor;
using Completion = window::Window::Completion;
constexpr Completion kAtOrigin = Completion::kAtOrigin;
constexpr Completion kAtTarget = Completion::kAtTarget;

// ---- Memory

// What MPI_Alloc_mem has handed out.
class Allocations {
 public:
  static Allocations& instance() {
    static auto& allocations = *new Allocations;  // never destroyed: programs free memory in their own destructors
    return allocations;
  }

  void* add(window::View block) {
    const std::lock_guard lock(mutex_);
    return blocks_.emplace(block.get(), std::move(block)).first->first;
  }
  bool remove(void* base) {
    const std::lock_guard lock(mutex_);
    return blocks_.erase(base) != 0;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<void*, window::View> blocks_;
};

memory::device::Origin origin_named(const std::string& name) {
  try {
    return memory::device::Origin::parse(name);
  } catch (const Error& error) {
    reject(MPI_ERR_INFO_VALUE, "baton_memory: {}", error.what());
  }
}

void alloc_mem(MPI_Aint size, const Info* info, void*& base) {
  require_running();
  check_not_negative(MPI_ERR_ARG, size, "size");
  const std::size_t alignment = alignment_hint(info);
  const std::optional<std::string> origin = info != nullptr ? info->get("baton_memory") : std::nullopt;
  base = Allocations::instance().add(origin ? memory::device::allocate(origin_named(*origin), size, alignment)
                                            : window_services().memory.allocate(size, alignment));
}

void free_mem(void* base) {
  if (base != nullptr && !Allocations::instance().remove(base)) {
    reject(MPI_ERR_BASE, "base is {}, which MPI_Alloc_mem did not give or has been freed", base);
  }
}

// ---- Hints. Every operation is as fast without the promises among them, so those are only remembered.

bool is_truth(std::string_view value) { return value == "true" || value == "false"; }
bool is_size(std::string_view value) { return os::parse_integer(value).value_or(-1) >= 0; }
bool is_operations(std::string_view value) { return value == "same_op" || value == "same_op_no_op"; }

bool is_ordering(std::string_view value) {
  if (value == "none") return true;
  for (;;) {
    const std::size_t comma = value.find(',');
    const std::string_view order = os::trim(value.substr(0, comma));
    if (order != "rar" && order != "raw" && order != "war" && order != "waw") return false;
    if (comma == std::string_view::npos) return true;
    value.remove_prefix(comma + 1);
  }
}

struct Hint {
  const char* key;
  const char* by_default;
  bool (*accepts)(std::string_view value);
};
constexpr std::array<Hint, 7> kHints = {{{"no_locks", "false", is_truth},
                                         {"accumulate_ordering", "rar,raw,war,waw", is_ordering},
                                         {"accumulate_ops", "same_op_no_op", is_operations},
                                         {"mpi_accumulate_granularity", "0", is_size},
                                         {"same_size", "false", is_truth},
                                         {"same_disp_unit", "false", is_truth},
                                         {"alloc_shared_noncontig", "false", is_truth}}};

std::string hint_value(const Info* info, const char* key) {
  return info == nullptr ? "" : os::lower_case(os::trim(info->get(key).value_or("")));
}

void win_set_info(Win& win, const Info* info) {
  if (info == nullptr) return;
  for (const Hint& hint : kHints) {
    if (const std::string value = hint_value(info, hint.key); hint.accepts(value)) win.hints.set(hint.key, value);
  }
}

void win_get_info(const Win& win, MPI_Info& handle) {
  Info::Entries entries;
  for (const Hint& hint : kHints) entries.emplace_back(hint.key, win.hints.get(hint.key).value_or(hint.by_default));
  entries.emplace_back("mpi_memory_alloc_kinds", kMemoryKinds);
  handle = publish_info(std::move(entries));
}

// ---- Making and freeing

Win& make_window(window::Blueprint blueprint, MPI_Aint size, MPI_Aint unit, const Info* info, Comm& comm,
                 MPI_Win& handle) {
  if (comm.inter()) reject(MPI_ERR_COMM, "comm is an intercommunicator");
  if (unit <= 0) reject(MPI_ERR_DISP, "disp_unit is {}, but must be positive", unit);
  blueprint.size = check_not_negative(MPI_ERR_SIZE, size, "size");
  blueprint.unit = unit;
  const auto win = os::make_ref<Win>(comm, blueprint);
  win_set_info(*win, info);
  handle = handles<Win>.add(win);
  return *win;
}

std::byte* check_base(void* base, MPI_Aint size) {
  if (base == nullptr && size > 0) reject(MPI_ERR_BASE, "base is a null pointer, but size is {}", size);
  return static_cast<std::byte*>(base);
}

void win_create(void* base, MPI_Aint size, MPI_Aint unit, const Info* info, Comm& comm, MPI_Win& handle) {
  // A window at MPI_BOTTOM takes addresses as displacements, so a null base is no mistake here.
  make_window({"MPI_Win_create", Flavor::kCreated, static_cast<std::byte*>(base)}, size, unit, info, comm, handle);
}

void win_create_dynamic(const Info* info, Comm& comm, MPI_Win& handle) {
  make_window({"MPI_Win_create_dynamic", Flavor::kDynamic}, 0, 1, info, comm, handle);
}

void win_allocate(MPI_Aint size, MPI_Aint unit, const Info* info, Comm& comm, void*& base, MPI_Win& handle) {
  const window::Blueprint blueprint{
      .call = "MPI_Win_allocate", .flavor = Flavor::kAllocated, .alignment = alignment_hint(info)};
  base = make_window(blueprint, size, unit, info, comm, handle).base();
}

void win_allocate_shared(MPI_Aint size, MPI_Aint unit, const Info* info, Comm& comm, void*& base, MPI_Win& handle) {
  const window::Blueprint blueprint{.call = "MPI_Win_allocate_shared",
                                    .flavor = Flavor::kShared,
                                    .alignment = alignment_hint(info),
                                    .contiguous = hint_value(info, "alloc_shared_noncontig") != "true"};
  base = make_window(blueprint, size, unit, info, comm, handle).base();
}

void win_free(MPI_Win& handle) {
  const os::Ref win(&resolve<Win>(handle, "win"));
  win->require_no_epoch();
  win->attributes.clear(handle);
  win->close();
  handles<Win>.remove(std::exchange(handle, MPI_WIN_NULL));
}

void win_attach(Win& win, void* base, MPI_Aint size) {
  win.attach(check_base(base, size), check_not_negative(MPI_ERR_SIZE, size, "size"));
}

void win_detach(Win& win, const void* base) { win.detach(static_cast<const std::byte*>(base)); }

// ---- Describing

template <class Unit>
void win_shared_query(Win& win, int rank, MPI_Aint& size, Unit& unit, void*& base) {
  const auto mapped = win.mapped(check_target(rank, win, "rank") ? rank : win.first_with_memory());
  if (!std::in_range<Unit>(mapped.unit))
    reject(MPI_ERR_VALUE_TOO_LARGE, "disp_unit is {}, which needs MPI_Win_shared_query_c", mapped.unit);
  size = static_cast<MPI_Aint>(mapped.memory.size());
  unit = static_cast<Unit>(mapped.unit);
  base = mapped.memory.data();
}

void win_get_group(const Win& win, MPI_Group& group) { group = publish_group(win.group()); }

void win_set_name(Win& win, std::string_view name) {
  const os::Guard guard(object_lock);
  win.name = object_name(name);
}

void win_get_name(const Win* win, char* name, int& length) {
  const os::Guard guard(object_lock);
  length = copy_string(win != nullptr ? std::string_view(win->name) : "MPI_WIN_NULL", name, MPI_MAX_OBJECT_NAME);
}

int code_of(Flavor flavor) {
  if (flavor == Flavor::kCreated) return MPI_WIN_FLAVOR_CREATE;
  if (flavor == Flavor::kAllocated) return MPI_WIN_FLAVOR_ALLOCATE;
  return flavor == Flavor::kShared ? MPI_WIN_FLAVOR_SHARED : MPI_WIN_FLAVOR_DYNAMIC;
}

// ---- Synchronising

// Whether the modes leave `mode` out. Programs pass modes that their call has no use for, so only unknown bits are
// wrong.
bool lacks(int modes, int mode) {
  constexpr int kKnown = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
  if ((modes & ~kKnown) != 0) reject(MPI_ERR_ASSERT, "assert is {}, which is not a combination of window modes", modes);
  return (modes & mode) == 0;
}

void win_fence(int modes, Win& win) { win.fence(lacks(modes, MPI_MODE_NOPRECEDE), lacks(modes, MPI_MODE_NOSUCCEED)); }

void win_post(const Group& group, int modes, Win& win) { win.post(group.members(), lacks(modes, MPI_MODE_NOCHECK)); }
void win_start(const Group& group, int modes, Win& win) { win.start(group.members(), lacks(modes, MPI_MODE_NOCHECK)); }
void win_complete(Win& win) { win.complete(); }
void win_wait(Win& win) { win.end_exposure(true); }
void win_test(Win& win, int& flag) { flag = win.end_exposure(false) ? 1 : 0; }

void win_lock(int type, int rank, int modes, Win& win) {
  if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE) {
    reject(MPI_ERR_LOCKTYPE, "lock_type is {}, but must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE", type);
  }
  const auto mode = type == MPI_LOCK_SHARED ? window::LockMode::kShared : window::LockMode::kExclusive;
  if (check_target(rank, win, "rank")) win.lock(rank, mode, lacks(modes, MPI_MODE_NOCHECK));
}

void win_unlock(int rank, Win& win) {
  if (check_target(rank, win, "rank")) win.unlock(rank);
}

void win_lock_all(int modes, Win& win) { win.lock_all(lacks(modes, MPI_MODE_NOCHECK)); }
void win_unlock_all(Win& win) { win.unlock_all(); }
void win_sync(Win& win) { win.sync(); }

template <Completion kCompletion>
void win_flush(int rank, Win& win) {
  if (check_target(rank, win, "rank")) win.flush(rank, kCompletion);
}

template <Completion kCompletion>
[[gnu::always_inline]] inline bool flush_at_once(int rank, MPI_Win handle) {
  Win* win = handles<Win>.find_made(handle);
  return win != nullptr && win->try_flush(rank, kCompletion);
}

template <Completion kCompletion>
void win_flush_all(Win& win) {
  win.flush(std::nullopt, kCompletion);
}

}  // namespace

Win::Win(communicator::Communicator& parent, const window::Blueprint& blueprint)
    : Window(window_services(), parent, blueprint),
      size_(static_cast<MPI_Aint>(blueprint.size)),
      unit_(blueprint.unit <= INT_MAX ? static_cast<int>(blueprint.unit) : MPI_UNDEFINED),
      flavor_code_(code_of(blueprint.flavor)) {}

std::optional<void*> Win::predefined_attribute(int key) const {
  static int model = MPI_WIN_UNIFIED;
  switch (key) {
    case MPI_WIN_BASE:
      return base();
    case MPI_WIN_SIZE:
      return const_cast<MPI_Aint*>(&size_);
    case MPI_WIN_DISP_UNIT:
      return const_cast<int*>(&unit_);
    case MPI_WIN_CREATE_FLAVOR:
      return const_cast<int*>(&flavor_code_);
    case MPI_WIN_MODEL:
      return &model;
    default:
      return std::nullopt;
  }
}

bool check_target(int rank, const Win& win, const char* name) {
  if (rank == MPI_PROC_NULL) return false;
  const int size = win.group().size();
  if (rank < 0 || rank >= size)
    reject(MPI_ERR_RANK, "{} is {}, but the window has ranks 0 to {}", name, rank, size - 1);
  return true;
}

int error_class_of(window::Mistake mistake) {
  switch (mistake) {
    case window::Mistake::kEpoch:
      return MPI_ERR_RMA_SYNC;
    case window::Mistake::kRange:
      return MPI_ERR_RMA_RANGE;
    case window::Mistake::kAttach:
      return MPI_ERR_RMA_ATTACH;
    case window::Mistake::kFlavor:
      return MPI_ERR_RMA_FLAVOR;
    case window::Mistake::kShared:
      return MPI_ERR_RMA_SHARED;
    case window::Mistake::kGroup:
      break;
  }
  return MPI_ERR_GROUP;
}

window::Services& window_services() {
  static window::Services& services = []() -> window::Services& {
    static window::Services& made = *new window::Services(engine());
    pthread_atfork([] { made.memory.before_fork(); }, [] { made.memory.after_fork_in_parent(); },
                   [] { made.memory.after_fork_in_child(); });
    return made;
  }();
  return services;
}

std::size_t alignment_hint(const Info* info) {
  const auto text = info != nullptr ? info->get("mpi_minimum_memory_alignment") : std::nullopt;
  if (!text) return 1;
  const std::int64_t wanted = os::parse_integer(*text).value_or(0);
  if (wanted <= 0 || !std::has_single_bit<std::uint64_t>(wanted)) {
    reject(MPI_ERR_INFO_VALUE, "mpi_minimum_memory_alignment is '{}', but must be a power of two", *text);
  }
  return wanted;
}

}  // namespace baton::mpi

#include "bindings/windows.inc"
