// What NCCL's datatypes and operations mean. Each function throws for a number that is neither.
#pragma once

#include "api/clique/stream_queue.hpp"

namespace baton::nccl {

std::size_t size_of(int datatype);

// For the predefined operations. It lives for ever.
const collective::Reduction& reduction_for(int op, int datatype);

// Integers are summed and then divided. Real numbers are multiplied first, so that short ones do not overflow.
clique::Scaling averaging(int datatype, int ranks);

}  // namespace baton::nccl
