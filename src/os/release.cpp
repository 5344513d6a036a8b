#include "os/release.hpp"

#include <vector>

namespace baton::os {

void release_without_recursion(Ref<const Counted> owner) {
  static thread_local std::vector<Ref<const Counted>>* deferred = nullptr;  // in the outermost call's frame
  if (deferred != nullptr) {
    deferred->push_back(std::move(owner));
    return;
  }
  std::vector<Ref<const Counted>> owners;
  deferred = &owners;
  owner = {};
  while (!owners.empty()) {
    const Ref<const Counted> next = std::move(owners.back());
    owners.pop_back();
  }
  deferred = nullptr;
}

}  // namespace baton::os
