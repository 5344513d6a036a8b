// Puts Baton in place of the MPI library that a program asks for, through the loader's auditing interface
// (rtld-audit(7)). Unlike LD_LIBRARY_PATH this wins over DT_RPATH, and unlike LD_PRELOAD it serves every name.
// It does not audit symbols, so calls into libraries cost what they did. The loader holds its lock around every call.
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "audit/contract.hpp"
#include "audit/names.hpp"
#include "audit/static_tls.hpp"
#include "audit/symbols.hpp"
#include "audit/system.hpp"

namespace baton::audit {
namespace {

Startup startup;
bool starting = true;       // the loader is still gathering the libraries that the program starts with
Abi chosen = Abi::kNone;    // the ABI of this process, once it has asked for one
std::size_t unchecked = 0;  // objects that have been opened since the last were complete

[[gnu::constructor]] void remember_startup(int /*count*/, char** arguments, char** environment) {
  startup = {arguments, environment};
}

// Read while starting, since a program may overwrite its environment.
Text own_folder;
bool replaces_nccl = false;

void find_nccl_switch() {
  Text wanted;
  wanted << kNcclVariable << "=" << kNcclIsOn;
  char** const slot = startup.find(wanted.view());
  replaces_nccl = slot != nullptr && wanted.view() == *slot;
}

void find_own_folder() {
  constexpr std::string_view kVariable = "LD_AUDIT=";
  char** const slot = startup.find(kVariable);
  std::string_view entries = slot == nullptr ? "" : after(*slot, kVariable.size());
  entries = before(entries, entries.find(kFileName));
  own_folder << after(entries, entries.rfind(':') + 1);
}

std::string_view name_of(const link_map& object) {
  return *object.l_name != '\0' ? object.l_name : startup.arguments[0];
}

// Baton's file of that name, or null if this installation was built without it. Valid until the next call.
const char* own_file(std::string_view name) {
  static Text path;
  path.clear();
  path << own_folder.view() << name;
  return system_call(SYS_faccessat, AT_FDCWD, address_of(path.c_str()), R_OK) == 0 ? path.c_str() : nullptr;
}

Abi abi_for_any_name(const link_map& asker) {
  if (chosen != Abi::kNone) return chosen;
  const auto is_open_mpis = [](const char* symbol) { return starts_with(symbol, "ompi_"); };
  return Symbols(asker).find_import(is_open_mpis) != nullptr ? Abi::kOpenMpi : Abi::kMpich;
}

const char* own_nccl(const link_map& asker) {
  const char* path = own_file(kNcclFile);
  if (path == nullptr)
    stop({name_of(asker), " needs NCCL, but this installation lacks ", own_folder.view(), kNcclFile});
  return path;
}

// All names of an ABI lead to one file, so the loader maps one engine. A request that cannot be served stops the
// process. Refusing it would not do: a program may carry on without MPI, once for each rank.
const char* substitute(const char* name, const link_map& asker) {
  if (replaces_nccl && is_nccl(name)) return own_nccl(asker);
  const Library library = classify(name);
  if (library.abi == Abi::kNone) return name;
  if (library.abi == Abi::kUnknown) {
    stop({name_of(asker), " needs ", name, ", an MPI library whose ABI Baton does not have"});
  }
  const Abi abi = library.abi == Abi::kAny ? abi_for_any_name(asker) : library.abi;
  if (chosen != Abi::kNone && abi != chosen) {
    stop({name_of(asker), " needs ", name, ", but this process already uses ", own_folder.view(), file_of(chosen),
          ", and cannot hold MPI libraries of two ABIs"});
  }
  chosen = abi;
  // Compiler wrappers link the companions whether or not they are used, so one that is missing may do no harm.
  const char* path = library.companion.empty() ? nullptr : own_file(library.companion);
  if (path == nullptr) path = own_file(file_of(abi));
  if (path == nullptr) {
    stop({name_of(asker), " needs ", name, ", but this installation lacks ", own_folder.view(), file_of(abi)});
  }
  return path;
}

// A vendor's library may have any name, or be part of another. Each vendor's has a callback that no wrapper defines.
void refuse_other_mpi(const link_map& object) {
  const Symbols symbols(object);
  if (!symbols.defines("MPIR_Dup_fn") && !symbols.defines("OMPI_C_MPI_COMM_DUP_FN")) return;
  if (starts_with(object.l_name, own_folder.view()) && classify(object.l_name).abi == chosen) return;
  stop({name_of(object), " holds another MPI library, and Baton cannot take its place"});
}

// Only NVIDIA's library has the profiling names.
void refuse_other_nccl(const link_map& object) {
  if (!replaces_nccl || !Symbols(object).defines("pncclCommInitRank")) return;
  stop({name_of(object), " holds a copy of NCCL, and Baton cannot take its place"});
}

bool is_defined(const char* symbol, const link_map& first) {
  for (const link_map* object = &first; object != nullptr; object = object->l_next) {
    if (Symbols(*object).defines(symbol)) return true;
  }
  return false;
}

// The loader would find out only when the call is made, perhaps hours later, or would let dlopen fail.
void require_symbols(const link_map& first, std::size_t newest) {
  const link_map* object = &first;
  while (object->l_next != nullptr) object = object->l_next;
  for (; object != nullptr && newest != 0; object = object->l_prev, --newest) {
    const auto is_missing = [&](const char* symbol) { return is_mpi_symbol(symbol) && !is_defined(symbol, first); };
    if (const char* symbol = Symbols(*object).find_import(is_missing)) {
      stop({name_of(*object), " needs the MPI symbol ", symbol, ", which Baton does not have"});
    }
  }
}

void opened(const link_map& object) {
  if (starting && *object.l_name != '\0') make_room_for_tls(object.l_name, startup);
  refuse_other_mpi(object);
  refuse_other_nccl(object);
  ++unchecked;
}

void loaded(const link_map& first) {
  starting = false;
  if (chosen != Abi::kNone && unchecked != 0) require_symbols(first, unchecked);
  unchecked = 0;
}

}  // namespace
}  // namespace baton::audit

#pragma GCC visibility push(default)
extern "C" {

unsigned la_version(unsigned /*version*/) {
  baton::audit::find_own_folder();
  baton::audit::find_nccl_switch();
  return 1;
}

// The cookie is the link_map of the object that asks.
char* la_objsearch(const char* name, std::uintptr_t* cookie, unsigned flag) {
  if (flag == LA_SER_ORIG) name = baton::audit::substitute(name, *reinterpret_cast<const link_map*>(*cookie));
  return const_cast<char*>(name);
}

unsigned la_objopen(link_map* map, Lmid_t /*lmid*/, std::uintptr_t* /*cookie*/) {
  baton::audit::opened(*map);
  return 0;
}

// The cookie is the first link_map of the namespace.
void la_activity(std::uintptr_t* cookie, unsigned flag) {
  if (flag == LA_ACT_CONSISTENT) baton::audit::loaded(*reinterpret_cast<const link_map*>(*cookie));
}

}  // extern "C"
#pragma GCC visibility pop
