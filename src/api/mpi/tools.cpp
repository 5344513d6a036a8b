// The tool information interface. Control variables are Baton's settings, which tools can read, and performance
// variables are its counters. There are no sources of events.
#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>

#include "api/mpi/arguments.hpp"
#include "api/mpi/runtime.hpp"
#include "os/settings.hpp"
#include "os/text.hpp"

namespace baton::mpi {
namespace {

using os::Setting;

constinit std::atomic<int> users{0};

// What a call returns for the exception in hand. This interface has codes of its own, and calls no error handler.
int current_tool_error() {
  const int code = current_error_class();
  return code == MPI_ERR_ARG ? MPI_T_ERR_INVALID : code == MPI_ERR_NO_MEM ? MPI_T_ERR_MEMORY : code;
}

void require_tools() {
  if (users == 0) reject(MPI_T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called");
}

const std::vector<Setting*>& variables() {
  require_tools();
  return os::settings();
}

// A handle is its variable's index plus one, so it owns nothing.
const Setting& variable_of(auto handle) {
  const HandleBits index = bits_of(handle) - 1;
  if (index >= variables().size()) reject(MPI_T_ERR_INVALID_HANDLE, "there is no such control variable");
  return *variables()[index];
}

MPI_Datatype type_of(const Setting& setting) {
  if (setting.type == Setting::Type::kSwitch || setting.type == Setting::Type::kChoice) return MPI_INT;
  return setting.type == Setting::Type::kNumber ? MPI_COUNT : MPI_CHAR;
}

template <class Value>
void give(Value* to, Value value) {
  if (to != nullptr) *to = value;
}

// Lengths count the terminator. Without room, the caller learns how much it needs.
void give_string(char* to, int* length, std::string_view text) {
  if (length == nullptr) return;
  *length = 1 + (to != nullptr && *length > 0 ? copy_string(text, to, *length) : static_cast<int>(text.size()));
}

// Every table here is of things that have a name.
template <class Table, class NameOf>
int index_named(const Table& table, std::string_view name, NameOf name_of) {
  require_tools();
  const auto found =
      std::ranges::find(table, name, [&](const auto& entry) { return std::string_view(name_of(entry)); });
  if (found == table.end()) reject(MPI_T_ERR_INVALID_NAME, "nothing is named {}", name);
  return static_cast<int>(found - table.begin());
}

template <class Table>
const auto& entry_at(const Table& table, int index) {
  require_tools();
  if (index < 0 || index >= std::ssize(table)) reject(MPI_T_ERR_INVALID_INDEX, "nothing has the index {}", index);
  return table[index];
}

void tool_init(int required, int& provided) {
  try {
    load_settings_once();
  } catch (const Error& error) {
    reject(MPI_T_ERR_CANNOT_INIT, "{}", error.what());
  }
  provided = thread_level_for(required);
  ++users;
}

void tool_finalize() {
  require_tools();
  --users;
}

// ---- Control variables

void cvar_get_num(int& count) { count = static_cast<int>(variables().size()); }

void cvar_get_index(std::string_view name, int& index) {
  index = index_named(os::settings(), name, [](const Setting* setting) { return setting->name; });
}

void cvar_get_info(int index, char* name, int* name_length, int* verbosity, MPI_Datatype* type, MPI_T_enum* enumeration,
                   char* help, int* help_length, int* binding, int* scope) {
  const Setting& setting = *entry_at(os::settings(), index);
  give_string(name, name_length, setting.name);
  give_string(help, help_length, setting.help);
  give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  give(type, type_of(setting));
  give(enumeration, setting.type == Setting::Type::kChoice ? from_bits<MPI_T_enum>(index + 1) : MPI_T_ENUM_NULL);
  give(binding, MPI_T_BIND_NO_OBJECT);
  give(scope, MPI_T_SCOPE_READONLY);
}

void cvar_handle_alloc(int index, void* /*object*/, MPI_T_cvar_handle& handle, int& count) {
  const Setting& setting = *entry_at(os::settings(), index);
  handle = from_bits<MPI_T_cvar_handle>(index + 1);
  count = type_of(setting) == MPI_CHAR ? static_cast<int>(setting.text().size()) + 1 : 1;
}

void cvar_handle_free(MPI_T_cvar_handle& handle) {
  variable_of(handle);
  handle = MPI_T_CVAR_HANDLE_NULL;
}

void cvar_read(MPI_T_cvar_handle handle, void* to) {
  const Setting& setting = variable_of(handle);
  check_pointer(to, "buf");
  if (type_of(setting) == MPI_INT) {
    *static_cast<int*>(to) = static_cast<int>(setting.number());
  } else if (type_of(setting) == MPI_COUNT) {
    *static_cast<MPI_Count*>(to) = setting.number();
  } else {
    std::memcpy(to, setting.text().c_str(), setting.text().size() + 1);
  }
}

void cvar_write(MPI_T_cvar_handle handle, const void* /*value*/) {
  reject(MPI_T_ERR_CVAR_SET_NEVER, "{} is set in the environment", variable_of(handle).name);
}

// A setting that is a choice has an enumeration, with the same handle as the setting.
std::vector<std::string_view> items_of(MPI_T_enum enumeration) {
  const Setting& setting = variable_of(enumeration);
  if (setting.type != Setting::Type::kChoice) reject(MPI_T_ERR_INVALID_HANDLE, "there is no such enumeration");
  return os::split(setting.choices, "|");
}

void enum_get_info(MPI_T_enum enumeration, int* count, char* name, int* name_length) {
  give(count, static_cast<int>(items_of(enumeration).size()));
  give_string(name, name_length, variable_of(enumeration).name);
}

void enum_get_item(MPI_T_enum enumeration, int index, int* value, char* name, int* name_length) {
  give_string(name, name_length, entry_at(items_of(enumeration), index));
  give(value, index);
}

// ---- Performance variables

// What a handle has seen of a counter while it was started.
class Meter {
 public:
  explicit Meter(const os::Counter& counter) : counter_(&counter) {}

  [[nodiscard]] unsigned long long read() const { return offset_ + running_total(); }
  void write(unsigned long long value) { offset_ = value - running_total(); }
  unsigned long long take() {
    const unsigned long long value = read();
    offset_ -= value;
    return value;
  }
  void set_started(bool started) {
    if (std::exchange(started_, started) != started) offset_ += started ? -counter_->value() : counter_->value();
  }

 private:
  [[nodiscard]] std::uint64_t running_total() const { return started_ ? counter_->value() : 0; }

  const os::Counter* counter_;
  unsigned long long offset_ = 0;  // modulo 2^64
  bool started_ = false;
};

// Holds the lock on all sessions. Sessions and meters are numbered together, and no number is used twice.
class Sessions {
 public:
  using Meters = std::map<HandleBits, Meter>;

  Sessions() { require_tools(); }

  HandleBits fresh_number() { return ++state_.last_number; }
  std::map<HandleBits, Meters>& all() { return state_.sessions; }

  Meters& meters(MPI_T_pvar_session session) {
    const auto found = all().find(bits_of(session));
    if (found == all().end()) reject(MPI_T_ERR_INVALID_SESSION, "there is no such session");
    return found->second;
  }
  Meter& meter(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    const auto found = meters(session).find(bits_of(handle));
    if (found == meters(session).end()) reject(MPI_T_ERR_INVALID_HANDLE, "the session has no such handle");
    return found->second;
  }
  template <class Change>
  void change(MPI_T_pvar_session session, MPI_T_pvar_handle handle, Change change) {
    if (handle != MPI_T_PVAR_ALL_HANDLES) return change(meter(session, handle));
    for (auto& entry : meters(session)) change(entry.second);
  }

 private:
  struct State {
    std::mutex mutex;
    std::map<HandleBits, Meters> sessions;
    HandleBits last_number = 1;  // which is MPI_T_PVAR_ALL_HANDLES
  };
  static State& state() {
    static auto& instance = *new State;  // never destroyed: tools read their variables in exit handlers
    return instance;
  }

  State& state_ = state();
  std::lock_guard<std::mutex> lock_{state_.mutex};
};

void pvar_get_num(int& count) {
  require_tools();
  count = static_cast<int>(os::counters().size());
}

void pvar_get_index(std::string_view name, int variable_class, int& index) {
  index = index_named(os::counters(), name, [](const os::Counter* counter) { return counter->name; });
  if (variable_class != MPI_T_PVAR_CLASS_COUNTER) reject(MPI_T_ERR_INVALID_NAME, "{} is a counter", name);
}

void pvar_get_info(int index, char* name, int* name_length, int* verbosity, int* variable_class, MPI_Datatype* type,
                   MPI_T_enum* enumeration, char* help, int* help_length, int* binding, int* read_only, int* continuous,
                   int* atomic) {
  const os::Counter& counter = *entry_at(os::counters(), index);
  give_string(name, name_length, counter.name);
  give_string(help, help_length, counter.help);
  give(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
  give(variable_class, MPI_T_PVAR_CLASS_COUNTER);
  give(type, MPI_UNSIGNED_LONG_LONG);
  give(enumeration, MPI_T_ENUM_NULL);
  give(binding, MPI_T_BIND_NO_OBJECT);
  give(read_only, 0);
  give(continuous, 0);
  give(atomic, 1);
}

void pvar_session_create(MPI_T_pvar_session& session) {
  Sessions sessions;
  session = from_bits<MPI_T_pvar_session>(sessions.fresh_number());
  sessions.all().try_emplace(bits_of(session));
}

void pvar_session_free(MPI_T_pvar_session& session) {
  Sessions sessions;
  sessions.meters(session);
  sessions.all().erase(bits_of(std::exchange(session, MPI_T_PVAR_SESSION_NULL)));
}

void pvar_handle_alloc(MPI_T_pvar_session session, int index, void* /*object*/, MPI_T_pvar_handle& handle, int& count) {
  Sessions sessions;
  const HandleBits number = sessions.fresh_number();
  sessions.meters(session).emplace(number, *entry_at(os::counters(), index));
  handle = from_bits<MPI_T_pvar_handle>(number);
  count = 1;
}

void pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle& handle) {
  Sessions sessions;
  sessions.meter(session, handle);
  sessions.meters(session).erase(bits_of(std::exchange(handle, MPI_T_PVAR_HANDLE_NULL)));
}

void pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  Sessions().change(session, handle, [](Meter& meter) { meter.set_started(true); });
}

void pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  Sessions().change(session, handle, [](Meter& meter) { meter.set_started(false); });
}

void pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  Sessions().change(session, handle, [](Meter& meter) { meter.write(0); });
}

void pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* to) {
  *static_cast<unsigned long long*>(check_pointer(to, "buf")) = Sessions().meter(session, handle).read();
}

void pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* to) {
  *static_cast<unsigned long long*>(check_pointer(to, "buf")) = Sessions().meter(session, handle).take();
}

void pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void* from) {
  Sessions().meter(session, handle).write(*static_cast<const unsigned long long*>(check_pointer(from, "buf")));
}

// ---- Categories

struct Category {
  const char* name;
  const char* help;
  bool of_settings;  // or else of counters

  [[nodiscard]] int settings() const { return of_settings ? static_cast<int>(os::settings().size()) : 0; }
  [[nodiscard]] int counters() const { return of_settings ? 0 : static_cast<int>(os::counters().size()); }
};

constexpr std::array<Category, 2> kCategories{{{"settings", "Baton's environment variables.", true},
                                               {"counters", "Counts of what this process has done.", false}}};

void category_get_num(int& count) {
  require_tools();
  count = kCategories.size();
}

void category_changed(int& update) {
  require_tools();
  update = 0;
}

void category_get_index(std::string_view name, int& index) {
  index = index_named(kCategories, name, [](const Category& category) { return category.name; });
}

void category_get_info(int index, char* name, int* name_length, char* help, int* help_length, int* settings,
                       int* counters, int* categories) {
  const Category& category = entry_at(kCategories, index);
  give_string(name, name_length, category.name);
  give_string(help, help_length, category.help);
  give(settings, category.settings());
  give(counters, category.counters());
  give(categories, 0);
}

void category_get_num_events(int index, int& count) {
  entry_at(kCategories, index);
  count = 0;
}

void list_indices(int count, int room, int* indices) {
  const std::span list = check_array(indices, std::min(count, room), "indices");
  std::iota(list.begin(), list.end(), 0);
}

void category_get_cvars(int index, int room, int* indices) {
  list_indices(entry_at(kCategories, index).settings(), room, indices);
}

void category_get_pvars(int index, int room, int* indices) {
  list_indices(entry_at(kCategories, index).counters(), room, indices);
}

void category_get_categories(int index, int /*room*/, int* /*indices*/) { entry_at(kCategories, index); }
void category_get_events(int index, int /*room*/, int* /*indices*/) { entry_at(kCategories, index); }

// ---- Events

void count_none(int& count) {
  require_tools();
  count = 0;
}

// With no events and no sources, every name, index and handle of one is invalid.
template <int kError>
void refuse(const auto&... /*arguments*/) {
  require_tools();
  reject(kError, "there are no events");
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/tools.inc"
