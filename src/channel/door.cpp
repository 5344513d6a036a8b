#include "channel/door.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <optional>
#include <thread>

#include "channel/table.hpp"
#include "os/error.hpp"
#include "os/local_socket.hpp"
#include "os/memory_file.hpp"

namespace baton::channel {
namespace {

constexpr const char* kFileName = "baton-channel";

// Its pages are allocated now, so that a shortage is an error here and not a signal later.
os::Descriptor make_memory(std::size_t bytes, bool huge_pages) {
  struct sysinfo machine {};
  sysinfo(&machine);
  if (const std::size_t most = machine.totalram * machine.mem_unit; bytes > most) {
    fail(Cause::kNoMemory, "the frames need {} bytes, but the machine has {}", bytes, most);
  }
  os::Descriptor file =
      huge_pages ? os::Descriptor(memfd_create(kFileName, MFD_CLOEXEC | MFD_HUGETLB)) : os::make_memory_file(kFileName);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) fail_with_errno("cannot make shared memory of huge pages");
  const std::size_t size = os::round_up(bytes, status.st_blksize);
  try {
    os::grow_memory_file(file, size);
    if (TEMP_FAILURE_RETRY(fallocate(file.get(), 0, 0, static_cast<off_t>(size))) != 0) {
      fail_with_errno(fmt::format("cannot allocate {} bytes of shared memory", size));
    }
  } catch (const Error& error) {
    if (!huge_pages) throw;
    fail(Cause::kNoMemory, "{}; {} huge pages must be free, which the sysctl vm.nr_hugepages sets", error.what(),
         size / status.st_blksize);
  }
  return file;
}

Keys make_keys(os::Descriptor listener, const Blueprint& blueprint) {
  Keys keys{std::move(listener), make_memory(sizeof(Table), false),
            make_memory(blueprint.frames * blueprint.stride(), blueprint.huge_pages)};
  const os::Mapping mapping(keys.table, 0, sizeof(Table));
  new (mapping.data()) Table(blueprint);
  return keys;
}

// Nothing if the process that was to answer has gone.
std::optional<Keys> ask_for_keys(const os::Descriptor& connection, std::string_view name, os::Nanoseconds timeout) {
  if (const uid_t owner = os::peer_of(connection).uid; owner != geteuid()) {
    fail(Cause::kSystem, "a process of user {} has taken the name of channel '{}'", owner, name);
  }
  pollfd entry{connection.get(), POLLIN, 0};
  const timespec limit{timeout / os::kSecond, timeout % os::kSecond};
  if (TEMP_FAILURE_RETRY(ppoll(&entry, 1, &limit, nullptr)) == 0) {
    fail(Cause::kPeerFailed, "no process of channel '{}' answers; are they all stopped?", name);
  }
  std::uint64_t format = 0;
  os::Received received =
      os::receive_packet(connection, std::as_writable_bytes(std::span(&format, 1)), os::Blocking::kNo);
  if (received.state != os::Received::State::kPacket) return std::nullopt;
  if (format != Table::kFormat) fail(Cause::kUnsupported, "another release of Baton made channel '{}'", name);
  if (received.attached.size() != 3) fail(Cause::kSystem, "too many files are open to attach to channel '{}'", name);
  return Keys{std::move(received.attached[0]), std::move(received.attached[1]), std::move(received.attached[2])};
}

}  // namespace

std::string socket_name(std::string_view name) {
  constexpr std::size_t kLongest = 80;
  if (name.empty() || name.size() > kLongest) {
    fail(Cause::kArgument, "the channel is named '{}', but a name has 1 to {} characters", name, kLongest);
  }
  return fmt::format("baton-channel-{}-{}", geteuid(), name);
}

Keys find_keys(std::string_view name, const Blueprint* blueprint, os::Nanoseconds timeout) {
  // Even a caller that will not wait for a channel to appear must give one that exists time to answer.
  constexpr os::Nanoseconds kTimeToAnswer = 10 * os::kSecond;
  const std::string address = socket_name(name);
  const os::Nanoseconds start = os::now();
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    const os::Nanoseconds waited = os::now() - start;
    if (const os::Descriptor connection = os::connect_to(address)) {
      const os::Nanoseconds patience = std::max(timeout, kTimeToAnswer) - waited;
      if (patience <= 0) fail(Cause::kPeerFailed, "the processes of channel '{}' turn this one away", name);
      if (std::optional<Keys> keys = ask_for_keys(connection, name, patience)) return std::move(*keys);
    } else if (blueprint != nullptr) {
      os::Descriptor listener;
      try {
        listener = os::listen_at(address);
      } catch (const Error&) {  // most likely, another process has just made it
        if (waited > kTimeToAnswer) throw;
      }
      if (listener) return make_keys(std::move(listener), *blueprint);
    } else if (waited >= timeout) {
      fail(Cause::kArgument, "this user has no channel '{}' on this machine, after {} ms", name,
           timeout / os::kMillisecond);
    }
  }
}

void answer_door(const Keys& keys) {
  const os::Descriptor connection = os::accept_from(keys.listener);
  if (!connection || os::peer_of(connection).uid != geteuid()) return;
  os::send_packet(connection, std::as_bytes(std::span(&Table::kFormat, 1)),
                  {keys.listener.get(), keys.table.get(), keys.frames.get()});
}

}  // namespace baton::channel
