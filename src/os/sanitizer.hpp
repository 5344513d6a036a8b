#pragma once

#if defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#endif

namespace baton::os {

// ThreadSanitizer sees one process, and so misses an ordering that passes through others: one thread sends a block,
// two peers pass it on, and another thread reads it. This tells it that calls with the same key may be so ordered.
inline void note_order_through_peers([[maybe_unused]] void* key) {
#if defined(__SANITIZE_THREAD__)
  __tsan_acquire(key);
  __tsan_release(key);
#endif
}

}  // namespace baton::os
