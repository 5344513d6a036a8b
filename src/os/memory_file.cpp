#include "os/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "os/error.hpp"

namespace baton::os {

Descriptor make_memory_file(const char* name, std::uint64_t size) {
  Descriptor file(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) fail_with_errno("cannot create shared memory");
  if (size != 0) grow_memory_file(file, size);
  return file;
}

void grow_memory_file(const Descriptor& file, std::uint64_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    fail(Cause::kNoMemory, "shared memory needs a sparse file of {} bytes, but the file size limit (ulimit -f) is {}",
         size, limit.rlim_cur);
  }
  while (fallocate(file.get(), 0, static_cast<off_t>(size - 1), 1) != 0) {
    if (errno != EINTR) fail_with_errno("cannot grow shared memory");
  }
}

}  // namespace baton::os
