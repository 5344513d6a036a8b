// From handles to objects.
#pragma once

#include <atomic>

#include "api/mpi/abi.hpp"
#include "api/mpi/failure.hpp"
#include "os/counted.hpp"
#include "os/lock.hpp"

namespace baton::mpi {

// Numbers objects. Lookup takes no lock, because entries never move.
class IndexTable {
 public:
  [[nodiscard]] os::Counted* find(HandleBits index) const {
    if (index >= kIndexLimit) return nullptr;
    const Entry* chunk = chunks_[index / kChunkSize].load(std::memory_order_acquire);
    return chunk == nullptr ? nullptr : chunk[index % kChunkSize].object.load(std::memory_order_acquire);
  }
  std::uint32_t add(os::Counted& object);
  // Gives the entry one more owner, if it still holds the object.
  bool share(HandleBits index, const os::Counted& object);
  // Takes one owner from the entry, and frees it with the last.
  void remove(HandleBits index);

 private:
  struct Entry {
    std::atomic<os::Counted*> object{nullptr};  // retained
    std::uint32_t owners = 0;
    std::uint32_t next_free = 0;
  };
  static constexpr std::uint32_t kChunkSize = 4096;
  // An index rests until this many others are free, so that a stale handle is most likely an error.
  static constexpr std::uint32_t kQuarantine = 64;

  Entry& at(HandleBits index) {
    return chunks_[index / kChunkSize].load(std::memory_order_relaxed)[index % kChunkSize];
  }

  os::Lock lock_;
  std::uint32_t used_ = 0;
  std::uint32_t free_count_ = 0;
  std::uint32_t oldest_free_ = 0;
  std::uint32_t newest_free_ = 0;
  std::atomic<Entry*> chunks_[kIndexLimit / kChunkSize]{};
};

// The handles of a class, which derives from os::Counted and declares kKind and Handle. If it has a data member
// `handle`, the table fills that in, and the object keeps the one handle while the program holds any copy of it.
template <class Object>
class HandleTable {
 public:
  using Handle = typename Object::Handle;

  // Null for a handle that is null, freed or not of this kind.
  [[nodiscard, gnu::always_inline]] Object* find(Handle handle) const {
    const HandleBits slot = slot_of(handle);
    if (slot < kSlotLimit) [[likely]] {
      return predefined_[slot];
    }
    return find_made(handle);
  }
  // The same, sooner, for a kind that has no predefined objects.
  [[nodiscard, gnu::always_inline]] Object* find_made(Handle handle) const {
    return static_cast<Object*>(made_.find(abi::index_of(Object::kKind, handle)));
  }

  static bool predefined(Handle handle) { return slot_of(handle) < kSlotLimit; }

  // These two are for start-up and the end, when no other thread uses the handle.
  void define(Handle handle, Object& object) {
    object.make_immortal();
    if constexpr (kKnowsHandle) object.handle = handle;
    predefined_[slot_of(handle)] = &object;
  }
  void undefine(Handle handle) { predefined_[slot_of(handle)] = nullptr; }

  // Each add() is undone by one remove().
  Handle add(const os::Ref<Object>& object) {
    if constexpr (kKnowsHandle) {
      const Handle known = object->handle;
      if (predefined(known) ? find(known) == object.get() : made_.share(abi::index_of(Object::kKind, known), *object)) {
        return known;
      }
    }
    const auto handle = abi::handle_of<Handle>(Object::kKind, made_.add(*object));
    if constexpr (kKnowsHandle) object->handle = handle;
    return handle;
  }

  // Leaves a predefined handle as it is.
  os::Ref<Object> remove(Handle handle) {
    os::Ref<Object> object(find(handle));
    if (object && !predefined(handle)) made_.remove(abi::index_of(Object::kKind, handle));
    return object;
  }

 private:
  static constexpr bool kKnowsHandle = requires(Object & object) { object.handle = Handle{}; };

  static HandleBits slot_of(Handle handle) { return abi::predefined_slot(Object::kKind, bits_of(handle)); }

  Object* predefined_[kSlotLimit]{};
  IndexTable made_;
};

template <class Object>
inline constinit HandleTable<Object> handles;

[[noreturn, gnu::cold]] void reject_handle(HandleKind kind, HandleBits bits, const char* name);
HandleBits null_handle(HandleKind kind);

template <class Object>
[[gnu::always_inline]] inline Object& resolve(typename Object::Handle handle, const char* name) {
  Object* object = handles<Object>.find(handle);
  if (object == nullptr) [[unlikely]] {
    reject_handle(Object::kKind, bits_of(handle), name);
  }
  return *object;
}

// Null for the null handle.
template <class Object>
Object* resolve_optional(typename Object::Handle handle, const char* name) {
  return bits_of(handle) == null_handle(Object::kKind) ? nullptr : &resolve<Object>(handle, name);
}

template <class Object>
[[gnu::cold, gnu::noinline]] int report(const char* call, typename Object::Handle handle) {
  return report(call, handles<Object>.find(handle));
}

// Guards the rarely used state of objects: names, hints, attributes and error handlers.
inline constinit os::Lock object_lock;

}  // namespace baton::mpi
