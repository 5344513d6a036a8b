#include "transport/shm/cross_memory.hpp"

#include <sys/uio.h>

#include "os/settings.hpp"

namespace baton::transport::shm {
namespace {

os::Setting cross_memory("BATON_CROSS_MEMORY", os::Setting::Type::kSwitch, "on",
                         "Copy large messages straight between processes where the system allows it.");

// The kernel copies at most 2 GiB in one call.
bool copy_all(decltype(process_vm_readv) call, pid_t pid, const std::byte* local, std::uint64_t remote,
              std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const iovec here{const_cast<std::byte*>(local) + done, size - done};
    const iovec there{reinterpret_cast<void*>(remote + done), size - done};  // NOLINT(performance-no-int-to-ptr)
    const ssize_t copied = call(pid, &here, 1, &there, 1, 0);
    if (copied <= 0) return false;
    done += copied;
  }
  return true;
}

}  // namespace

bool CrossMemory::read(std::uint64_t address, std::span<std::byte> to) const {
  return copy_all(process_vm_readv, member_.pid.load(std::memory_order_relaxed), to.data(), address, to.size());
}

bool CrossMemory::write(std::uint64_t address, std::span<const std::byte> from) const {
  return copy_all(process_vm_writev, member_.pid.load(std::memory_order_relaxed), from.data(), address, from.size());
}

bool CrossMemory::try_out() {
  if (member_.pid.load(std::memory_order_acquire) == 0) return false;
  std::uint64_t cookie = 0;  // in another pid namespace the number would name some other process
  const bool works = cross_memory.on() && read(member_.cookie_address, std::as_writable_bytes(std::span(&cookie, 1))) &&
                     cookie == member_.cookie;
  state_.store(works ? State::kWorks : State::kDenied, std::memory_order_relaxed);
  return works;
}

}  // namespace baton::transport::shm
