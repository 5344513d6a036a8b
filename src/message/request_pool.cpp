#include "message/request_pool.hpp"

namespace baton::message {

void RequestPool::grow(Shard& shard) {
  const os::Hold hold(growth_lock_);
  const auto first = static_cast<std::uint32_t>(chunks_.size() * kChunk);
  if (first + kChunk >= kMostRequests) fail(Cause::kNoMemory, "{} requests are outstanding, which is the limit", first);
  auto& chunk = *storage_.emplace_back(std::make_unique<std::array<Request, kChunk>>());
  for (std::uint32_t position = kChunk; position-- > 0;) {
    Request& request = chunk[position];
    request.index = first + position;
    request.shard = static_cast<std::uint8_t>(&shard - shards_.data());
    request.hook.next = std::exchange(shard.free, &request);
  }
  chunks_.push_back(chunk.data());
}

}  // namespace baton::message
