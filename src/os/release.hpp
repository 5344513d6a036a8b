#pragma once

#include "os/counted.hpp"

namespace baton::os {

// For the destructor of an object that owns others of its kind. Gives up `owner` once the outermost such destructor
// on this thread is ready to, so that a chain of any length is destroyed in constant stack.
void release_without_recursion(Ref<const Counted> owner);

// Leaves `owner` empty.
template <class Object>
void release_without_recursion(Ref<Object>& owner) {
  if (!owner) return;
  Ref<const Counted> last(owner);
  owner = {};
  release_without_recursion(std::move(last));
}

}  // namespace baton::os
