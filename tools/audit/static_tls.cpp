#include "audit/static_tls.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "audit/contract.hpp"

namespace baton::audit {
namespace {

constexpr std::string_view kTunables = "GLIBC_TUNABLES=";

std::size_t needed = 0;  // bytes, by the libraries seen so far

std::size_t tls_size_of(const char* library) {
  struct {
    Elf64_Ehdr file;
    std::array<Elf64_Phdr, 24> segments;
  } start{};
  const long file = system_call(SYS_openat, AT_FDCWD, address_of(library), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  system_call(SYS_read, file, address_of(&start.file), sizeof start.file);
  system_call(SYS_pread64, file, address_of(&start.segments), sizeof start.segments,
              static_cast<long>(start.file.e_phoff));
  system_call(SYS_close, file);
  for (std::size_t index = 0; index < start.file.e_phnum && index < start.segments.size(); ++index) {
    const Elf64_Phdr& segment = start.segments[index];
    if (segment.p_type == PT_TLS) return segment.p_memsz + segment.p_align;
  }
  return 0;
}

// The last setting counts, as it does for the loader.
std::size_t room_in(std::string_view tunables) {
  const std::size_t found = tunables.rfind(kTlsTunable);
  std::size_t room = 0;
  if (found == std::string_view::npos) return room;
  for (const char digit : after(tunables, found + kTlsTunable.size())) {
    if (digit < '0' || digit > '9') break;
    room = room * 10 + (digit - '0');
  }
  return room;
}

// If this fails the program goes on, and may well fit: not all thread-local data has to be static.
void restart(char** tunables, const Startup& startup) {
  char** const preloads = startup.find("LD_PRELOAD=");
  if (preloads != nullptr && std::string_view(*preloads).find("/vgpreload_") != std::string_view::npos) {
    return;  // Valgrind would not follow, and would seem to find no errors
  }
  static Text larger;
  larger.clear();
  larger << *tunables << ":" << kTlsTunable << needed + kUsualTlsRoom;
  if (room_in(larger.view()) < needed) return;  // it was cut short, and we would start again for ever

  // By its real path, which becomes the process's name. A script's arguments already name its interpreter.
  std::array<char, 4096> program{};
  system_call(SYS_readlinkat, AT_FDCWD, address_of("/proc/self/exe"), address_of(&program), program.size() - 1);
  const std::string_view path = program.data();
  if (before(after(path, path.rfind('/') + 1), 3) == "ld-") return;  // run as a command, it has used up its arguments
  char* const original = *tunables;
  *tunables = larger.c_str();
  system_call(SYS_execve, address_of(&program), address_of(startup.arguments), address_of(startup.environment));
  *tunables = original;
}

}  // namespace

void make_room_for_tls(const char* library, const Startup& startup) {
  const std::size_t size = tls_size_of(library);
  if (size == 0) return;
  needed += size;
  char** const tunables = startup.find(kTunables);
  // What the loader keeps for later calls of dlopen must be left over.
  constexpr std::size_t kLoadersOwnRoom = 512;
  if (tunables != nullptr && needed + kLoadersOwnRoom > room_in(*tunables)) restart(tunables, startup);
}

}  // namespace baton::audit
