#include "datatype/device.hpp"

#include <algorithm>
#include <vector>

#include "datatype/device_array.hpp"

namespace baton::datatype {

namespace cuda = memory::cuda;

void pack_from_device(const Buffer& from, std::size_t offset, std::span<std::byte> to) {
  cuda::download(device_array(from), offset, to);
}

void unpack_to_device(std::span<const std::byte> from, const Buffer& to, std::size_t offset) {
  cuda::upload(from, device_array(to), offset);
}

void copy_with_device(const Buffer& from, const Buffer& to, std::size_t bytes) {
  if (to.plain()) return pack_from_device(from, 0, {to.base, bytes});
  if (from.plain()) return unpack_to_device({from.base, bytes}, to, 0);
  if (from.kind == to.kind) {
    const cuda::Array source = device_array(from);
    const cuda::Array target = device_array(to);
    // Plain copies work between any two GPUs. Kernels need peer access, which is the program's to turn on.
    if (source.context == target.context || (from.contiguous() && to.contiguous())) {
      return cuda::copy(source, target, bytes);
    }
  }
  std::vector<std::byte> stage(std::min<std::size_t>(bytes, 2 << 20));
  for (std::size_t done = 0; done < bytes; done += stage.size()) {
    const auto part = std::span(stage).first(std::min(stage.size(), bytes - done));
    pack(from, done, part);
    unpack(part, to, done);
  }
}

}  // namespace baton::datatype
