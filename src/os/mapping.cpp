#include "os/mapping.hpp"

#include <sys/mman.h>

#include "os/error.hpp"

namespace baton::os {

Mapping::Mapping(const Descriptor& file, std::uint64_t offset, std::size_t size) : size_(size) {
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file.get(), static_cast<off_t>(offset));
  if (start == MAP_FAILED) fail_with_errno(fmt::format("cannot map {} bytes of shared memory", size));
  data_ = static_cast<std::byte*>(start);
  madvise(start, size, MADV_DONTFORK);
  madvise(start, size, MADV_DONTDUMP);  // a core dump would fill every hole of the sparse file
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace baton::os
