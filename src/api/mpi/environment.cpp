#include "api/mpi/environment.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <climits>
#include <cstring>

#include "api/mpi/arguments.hpp"
#include "api/mpi/runtime.hpp"
#include "message/engine.hpp"
#include "os/clock.hpp"

namespace baton::mpi {
namespace {

utsname system_names() {
  utsname names{};
  uname(&names);
  return names;
}

void get_version(int& version, int& subversion) {
  version = MPI_VERSION;
  subversion = MPI_SUBVERSION;
}

void get_library_version(char* text, int& length) {
  const auto version =
      fmt::format("Baton {} (MPI {}.{}, {} ABI)", BATON_VERSION, MPI_VERSION, MPI_SUBVERSION, abi::kName);
  length = copy_string(version, text, MPI_MAX_LIBRARY_VERSION_STRING);
}

// Programs find their neighbours by this name, so each node that the machine pretends to be has its own.
void get_processor_name(char* text, int& length) {
  std::string name = system_names().nodename;
  if (world_rank >= 0 && engine().job().fake_nodes && engine().job().nodes > 1) {
    name += fmt::format("-{}", engine().node_of(engine().self()));
  }
  length = copy_string(name, text, MPI_MAX_PROCESSOR_NAME);
}

double wtime() { return static_cast<double>(os::now()) / os::kSecond; }

double wtick() {
  timespec resolution{};
  clock_getres(CLOCK_MONOTONIC, &resolution);
  return static_cast<double>(resolution.tv_sec * os::kSecond + resolution.tv_nsec) / os::kSecond;
}

// It means something only to a profiler that replaces it.
void pcontrol(int /*level*/) {}

void abi_get_version(int& major, int& minor) {
#ifdef MPI_ABI_VERSION
  major = MPI_ABI_VERSION;
  minor = MPI_ABI_SUBVERSION;
#else
  major = minor = -1;
#endif
}

void abi_get_info(MPI_Info& info) {
  info = publish_info({{"mpi_aint_size", std::to_string(sizeof(MPI_Aint))},
                       {"mpi_count_size", std::to_string(sizeof(MPI_Count))},
                       {"mpi_offset_size", std::to_string(sizeof(MPI_Offset))}});
}

// The Fortran datatypes are those of GNU Fortran, and cannot be changed.
Info::Entries fortran_properties() {
  Info::Entries entries = {
      {"mpi_logical_size", "4"}, {"mpi_integer_size", "4"}, {"mpi_real_size", "4"}, {"mpi_double_precision_size", "8"}};
  for (const char* type : {"logical1", "logical2", "logical4", "logical8", "logical16", "integer1", "integer2",
                           "integer4", "integer8", "integer16", "real2", "real4", "real8", "real16", "complex4",
                           "complex8", "complex16", "complex32", "double_complex"}) {
    entries.emplace_back(fmt::format("mpi_{}_supported", type), "true");
  }
  return entries;
}

void abi_get_fortran_info(MPI_Info& info) { info = publish_info(fortran_properties()); }

void abi_set_fortran_info(const Info& /*info*/) { reject(MPI_ERR_ABI, "the Fortran properties are already set"); }

void abi_get_fortran_booleans(int size, void* true_value, void* false_value, int& is_set) {
  static_assert(std::endian::native == std::endian::little);
  if (size < 1 || size > 16 || !std::has_single_bit<unsigned>(size)) {
    reject(MPI_ERR_ARG, "logical_size is {}, but must be 1, 2, 4, 8 or 16", size);
  }
  std::memset(check_pointer(false_value, "logical_false"), 0, size);
  std::memset(check_pointer(true_value, "logical_true"), 0, size);
  *static_cast<char*>(true_value) = 1;
  is_set = 1;
}

void abi_set_fortran_booleans(int /*size*/, void* /*true_value*/, void* /*false_value*/) {
  reject(MPI_ERR_ABI, "the Fortran booleans are already set");
}

}  // namespace

Info::Entries describe_launch(int argc, char** argv) {
  const utsname names = system_names();
  Info::Entries entries = {{"command", argc > 0 && argv != nullptr ? argv[0] : program_invocation_name},
                           {"host", names.nodename},
                           {"arch", names.machine},
                           {"mpi_memory_alloc_kinds", kMemoryKinds}};
  if (argc > 1 && argv != nullptr) {
    std::string arguments = argv[1];
    for (int i = 2; i < argc; ++i) arguments.append(" ").append(argv[i]);
    entries.emplace_back("argv", arguments.substr(0, MPI_MAX_INFO_VAL));
  }
  if (char folder[MPI_MAX_INFO_VAL]; getcwd(folder, sizeof folder) != nullptr) entries.emplace_back("wdir", folder);
  return entries;
}

}  // namespace baton::mpi

#include "bindings/environment.inc"
