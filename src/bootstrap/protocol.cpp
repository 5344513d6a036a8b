#include "bootstrap/protocol.hpp"

#include "os/memory_file.hpp"
#include "os/random.hpp"

namespace baton::bootstrap {

std::uint64_t make_job_id() { return os::random_number(); }

os::Descriptor make_segment() { return os::make_memory_file("baton"); }

}  // namespace baton::bootstrap
