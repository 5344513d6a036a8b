// Puts Baton in place of the MPI library that a program asks for, through the loader's auditing interface
// (rtld-audit(7)). Unlike LD_LIBRARY_PATH this wins over DT_RPATH, and unlike LD_PRELOAD it serves every name.
// It does not audit symbols, so calls into libraries cost what they did. The loader holds its lock around every call.
#include <link.h>

#include <cstdint>
#include <span>
#include <utility>

#include "audit/contract.hpp"
#include "audit/names.hpp"
#include "audit/static_tls.hpp"
#include "audit/system.hpp"

namespace baton::audit {
namespace {

Startup startup;
bool starting = true;                  // the loader is still gathering the libraries that the program starts with
Library chosen = Library::kUnrelated;  // the ABI of this process, once it has asked for one
Text chosen_path;

[[gnu::constructor]] void remember_startup(int /*count*/, char** arguments, char** environment) {
  startup = {arguments, environment};
}

// Read while starting, since a program may overwrite its environment.
Text own_folder;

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

std::uintptr_t dynamic_value(const link_map& object, Elf64_Sxword tag) {
  const Elf64_Dyn* entry = object.l_ld;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// The loader has relocated these addresses, unless the section is read-only.
template <class Entry>
const Entry* dynamic_table(const link_map& object, Elf64_Sxword tag) {
  const std::uintptr_t address = dynamic_value(object, tag);
  return reinterpret_cast<const Entry*>(address < object.l_addr ? address + object.l_addr : address);
}

// One of the Fortran or C++ bindings that the object needs, or nothing.
std::string_view imported_binding(const link_map& object) {
  const auto* symbols = dynamic_table<Elf64_Sym>(object, DT_SYMTAB);
  const auto* names = dynamic_table<char>(object, DT_STRTAB);
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    const std::span uses(dynamic_table<Elf64_Rela>(object, table), dynamic_value(object, size) / sizeof(Elf64_Rela));
    for (const Elf64_Rela& use : uses) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(use.r_info)];
      const bool is_needed = symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL;
      if (is_needed && is_binding(names + symbol.st_name)) return names + symbol.st_name;
    }
  }
  return {};
}

// The ABI that serves a request. Refusing it would not do: a program may carry on without MPI, once for each rank.
Library abi_for(Library library, std::string_view name, const link_map& asker) {
  switch (library) {
    case Library::kOpenMpi:
      stop({name_of(asker), " needs ", name, ", but Baton does not have Open MPI's ABI yet; use a build for MPICH"});
    case Library::kOtherMpi:
      stop({name_of(asker), " needs ", name, ", an MPI library whose ABI Baton does not have"});
    case Library::kMpichBindings:
      if (const std::string_view symbol = imported_binding(asker); !symbol.empty()) {
        stop({name_of(asker), " needs ", name, " (for ", symbol,
              "), but Baton does not have MPI's Fortran and C++ bindings yet"});
      }
      return Library::kMpich;
    case Library::kUnversioned:
      return chosen == Library::kUnrelated ? Library::kMpich : chosen;
    default:
      return library;
  }
}

// All names lead to one file, so the loader maps one engine.
const char* substitute(const char* name, const link_map& asker) {
  const Library library = classify(name);
  if (library == Library::kUnrelated) return name;
  const Library abi = abi_for(library, name, asker);
  if (chosen == Library::kUnrelated) {
    chosen = abi;
    chosen_path << own_folder.view() << (abi == Library::kStandard ? "/libmpi_abi.so.1" : "/mpich/libmpi.so.12");
  }
  if (abi != chosen) {
    stop({name_of(asker), " needs ", name, ", but this process already uses ", chosen_path.view(),
          ", and cannot hold MPI libraries of two ABIs"});
  }
  return chosen_path.c_str();
}

}  // namespace
}  // namespace baton::audit

#pragma GCC visibility push(default)
extern "C" {

unsigned la_version(unsigned /*version*/) {
  baton::audit::find_own_folder();
  return 1;
}

// The cookie is the link_map of the object that asks.
char* la_objsearch(const char* name, std::uintptr_t* cookie, unsigned flag) {
  if (flag == LA_SER_ORIG) name = baton::audit::substitute(name, *reinterpret_cast<const link_map*>(*cookie));
  return const_cast<char*>(name);
}

unsigned la_objopen(link_map* map, Lmid_t /*lmid*/, std::uintptr_t* /*cookie*/) {
  if (baton::audit::starting && *map->l_name != '\0')
    baton::audit::make_room_for_tls(map->l_name, baton::audit::startup);
  return 0;
}

void la_activity(std::uintptr_t* /*cookie*/, unsigned flag) {
  if (flag == LA_ACT_CONSISTENT) baton::audit::starting = false;
}

}  // extern "C"
#pragma GCC visibility pop
