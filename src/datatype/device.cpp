#include "datatype/device.hpp"

#include "os/error.hpp"

namespace baton::datatype {

void pack_from_device(const Buffer& /*from*/, std::size_t /*offset*/, std::span<std::byte> /*to*/) {
  fail(Cause::kUnsupported, "packing from device memory is not built yet");
}

void unpack_to_device(std::span<const std::byte> /*from*/, const Buffer& /*to*/, std::size_t /*offset*/) {
  fail(Cause::kUnsupported, "unpacking to device memory is not built yet");
}

void copy_with_device(const Buffer& /*from*/, const Buffer& /*to*/, std::size_t /*bytes*/) {
  fail(Cause::kUnsupported, "copying device memory is not built yet");
}

}  // namespace baton::datatype
