// The portable form of data: big-endian two's complement and IEEE 754, with no padding.
#pragma once

#include "datatype/buffer.hpp"
#include "datatype/signature.hpp"

namespace baton::datatype {

// `native` holds whole patterns of the signature, and `external` has room for their external_size(). Either may be
// any kind of buffer. An integer that is narrower in external32 keeps its low bytes.
void to_external32(const Buffer& native, const Signature& signature, const Buffer& external);
void from_external32(const Buffer& external, const Signature& signature, const Buffer& native);

}  // namespace baton::datatype
