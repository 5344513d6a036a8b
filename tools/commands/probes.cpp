#include "commands/probes.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "bootstrap/protocol.hpp"
#include "launch/roster.hpp"
#include "os/error.hpp"
#include "os/local_socket.hpp"
#include "os/mapping.hpp"
#include "transport/shm/cross_memory.hpp"

namespace baton::commands {
namespace {

// Runs `body` in a child, which exits with what it returns.
template <class Body>
pid_t start_child(Body body) {
  const pid_t child = fork();
  if (child < 0) fail_with_errno("cannot start a process");
  if (child == 0) _exit(body());
  return child;
}

constexpr int kSwitchedOff = 255;  // not an errno

// The peer has `cookie` at the same address as we do. Returns 0, an errno or kSwitchedOff.
int attach(pid_t peer, const std::uint64_t& cookie) {
  transport::shm::Member member{};
  member.pid = peer;
  member.cookie = cookie;
  member.cookie_address = reinterpret_cast<std::uint64_t>(&cookie);
  transport::shm::CrossMemory memory(member);
  errno = kSwitchedOff;
  return memory.works() && memory.write(member.cookie_address, bootstrap::bytes_of(cookie)) ? 0 : errno;
}

}  // namespace

Obstacle try_shared_memory() {
  try {
    const os::Descriptor segment = bootstrap::make_segment();
    if (posix_fallocate(segment.get(), 0, os::kMappingAlignment) != 0) return "cannot allocate a memfd";
    const os::Mapping mapping(segment, 0, os::kMappingAlignment);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

Obstacle try_cross_memory_attach() {
  std::uint64_t cookie = bootstrap::make_job_id();
  std::array<std::byte, 1> ready{};
  std::pair<os::Descriptor, os::Descriptor> link = os::connected_pair();
  const pid_t owner = start_child([&] {
    link.first = {};
    prctl(PR_SET_PTRACER, getppid());
    os::send_packet(link.second, ready);
    os::receive_packet(link.second, ready, os::Blocking::kYes);  // until the parent hangs up
    return 0;
  });
  link.second = {};
  os::receive_packet(link.first, ready, os::Blocking::kYes);
  int status = 0;
  waitpid(start_child([&] { return attach(owner, cookie); }), &status, 0);
  link.first = {};
  waitpid(owner, nullptr, 0);

  if (WIFSIGNALED(status)) return "the caller is killed by " + launch::describe_signal(WTERMSIG(status));
  if (WEXITSTATUS(status) == kSwitchedOff) return "BATON_CROSS_MEMORY is off";
  if (WEXITSTATUS(status) != 0) return std::strerror(WEXITSTATUS(status));
  return std::nullopt;
}

}  // namespace baton::commands
