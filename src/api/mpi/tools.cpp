// The tool information interface. Control variables are Baton's settings, which tools can read.
#include <cstring>

#include "api/mpi/arguments.hpp"
#include "api/mpi/runtime.hpp"
#include "os/settings.hpp"

namespace baton::mpi {
namespace {

using os::Setting;

constinit std::atomic<int> users{0};

// What a call returns for the exception in hand. This interface has codes of its own, and calls no error handler.
int current_tool_error() {
  const int code = current_error_class();
  return code == MPI_ERR_ARG ? MPI_T_ERR_INVALID : code == MPI_ERR_NO_MEM ? MPI_T_ERR_MEMORY : code;
}

const std::vector<Setting*>& variables() {
  if (users == 0) reject(MPI_T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called");
  return os::settings();
}

const Setting& variable_at(HandleBits index, int error) {
  if (index >= variables().size()) reject(error, "there is no such control variable");
  return *variables()[index];
}

// A handle is its variable's index plus one, so it owns nothing.
const Setting& variable_of(MPI_T_cvar_handle handle) {
  return variable_at(bits_of(handle) - 1, MPI_T_ERR_INVALID_HANDLE);
}

MPI_Datatype type_of(const Setting& setting) {
  if (setting.type == Setting::Type::kSwitch) return MPI_INT;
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
  variables();
  --users;
}

void cvar_get_num(int& count) { count = static_cast<int>(variables().size()); }

void cvar_get_index(std::string_view name, int& index) {
  for (std::size_t each = 0; each < variables().size(); ++each) {
    if (variables()[each]->name != name) continue;
    index = static_cast<int>(each);
    return;
  }
  reject(MPI_T_ERR_INVALID_NAME, "there is no control variable {}", name);
}

void cvar_get_info(int index, char* name, int* name_length, int* verbosity, MPI_Datatype* type, MPI_T_enum* enumeration,
                   char* help, int* help_length, int* binding, int* scope) {
  const Setting& setting = variable_at(index, MPI_T_ERR_INVALID_INDEX);
  give_string(name, name_length, setting.name);
  give_string(help, help_length, setting.help);
  give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  give(type, type_of(setting));
  give(enumeration, MPI_T_ENUM_NULL);
  give(binding, MPI_T_BIND_NO_OBJECT);
  give(scope, MPI_T_SCOPE_READONLY);
}

void cvar_handle_alloc(int index, void* /*object*/, MPI_T_cvar_handle& handle, int& count) {
  const Setting& setting = variable_at(index, MPI_T_ERR_INVALID_INDEX);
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
    *static_cast<int*>(to) = setting.on() ? 1 : 0;
  } else if (type_of(setting) == MPI_COUNT) {
    *static_cast<MPI_Count*>(to) = setting.number();
  } else {
    std::memcpy(to, setting.text().c_str(), setting.text().size() + 1);
  }
}

void cvar_write(MPI_T_cvar_handle handle, const void* /*value*/) {
  reject(MPI_T_ERR_CVAR_SET_NEVER, "{} is set in the environment", variable_of(handle).name);
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/tools.inc"
