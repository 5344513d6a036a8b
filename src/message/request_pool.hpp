#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "message/request.hpp"
#include "os/lock.hpp"
#include "os/pointer_table.hpp"

namespace baton::message {

// Requests never move, and an index finds one with no lock. Call the other functions inside a Section.
class RequestPool {
 public:
  // Indices stay below this, which leaves room in a 32-bit handle for its kind.
  static constexpr std::uint32_t kMostRequests = 1 << 26;

  // Null unless the request is in use.
  [[nodiscard]] Request* find(std::uint32_t index) const {
    if (index / kChunk >= chunks_.size()) return nullptr;
    Request* request = chunks_[index / kChunk] + index % kChunk;
    return request->is(Request::State::kFree) ? nullptr : request;
  }

  [[gnu::always_inline]] Request& take() {
    Shard& shard = shards_[os::threads_share_engine() ? shard_of_this_thread() : 0];
    const os::Hold hold(shard.lock);
    if (shard.free == nullptr) [[unlikely]] {
      grow(shard);
    }
    return *std::exchange(shard.free, shard.free->hook.next);
  }

  [[gnu::always_inline]] void give_back(Request& request) {
    request.become(Request::State::kFree);
    Shard& shard = shards_[request.shard];
    const os::Hold hold(shard.lock);
    request.hook.next = std::exchange(shard.free, &request);
  }

  // The same for a caller that is os::Alone. Null where the pool would have to grow.
  Request* take_alone() {
    Request* request = shards_[0].free;
    if (request != nullptr) shards_[0].free = request->hook.next;
    return request;
  }
  void give_back_alone(Request& request) {
    request.become(Request::State::kFree);
    request.hook.next = std::exchange(shards_[0].free, &request);
  }

 private:
  static constexpr std::uint32_t kChunk = 64;
  static constexpr int kShardBits = 4;

  struct alignas(os::kCacheLine) Shard {
    os::Lock lock;
    Request* free = nullptr;
  };

  static std::size_t shard_of_this_thread() {
    return reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer()) * 0x9e3779b97f4a7c15 >> (64 - kShardBits);
  }
  void grow(Shard& shard);

  os::PointerTable<Request> chunks_;
  std::array<Shard, 1 << kShardBits> shards_;
  os::Lock growth_lock_;
  std::vector<std::unique_ptr<std::array<Request, kChunk>>> storage_;
};

}  // namespace baton::message
