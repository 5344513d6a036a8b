#include "bootstrap/protocol.hpp"

#include <sys/mman.h>
#include <sys/random.h>

#include "os/error.hpp"

namespace baton::bootstrap {

std::uint64_t make_job_id() {
  std::uint64_t id = 0;
  if (getrandom(&id, sizeof id, 0) != sizeof id) fail_with_errno("cannot draw a random job id");
  return id;
}

os::Descriptor make_segment() {
  os::Descriptor segment(memfd_create("baton", MFD_CLOEXEC));
  if (!segment) fail_with_errno("cannot create shared memory");
  return segment;
}

}  // namespace baton::bootstrap
