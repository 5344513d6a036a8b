#include <algorithm>
#include <bit>
#include <cstring>

#include "api/clique/kept_call.hpp"
#include "api/clique/stream_script.hpp"
#include "memory/cuda/arithmetic.hpp"
#include "os/mapping.hpp"

namespace baton::clique {
namespace {

namespace cuda = memory::cuda;
using collective::Blocks;
using collective::Pattern;
using datatype::Buffer;

// Pinning more may wait for the GPU, so short calls find enough.
constexpr std::size_t kFirstStage = 2 << 20;

// Copies in one direction.
class Copies {
 public:
  void add(std::byte* to, const std::byte* from, std::size_t bytes) { list_.push_back({to, from, bytes}); }
  // Blocks that adjoin go as one, but never those of a list: a copy may not span two allocations.
  void add(const Blocks& to, const Blocks& from, int count) {
    const auto is_dense = [](const Blocks& blocks) {
      return blocks.list().empty() && blocks[1].base == blocks[0].base + blocks[0].bytes;
    };
    if (count > 1 && is_dense(to) && is_dense(from)) return add(to[0].base, from[0].base, count * from[0].bytes);
    for (int index = 0; index < count; ++index) add(to[index].base, from[index].base, from[index].bytes);
  }
  void operator()(cuda::StreamHandle stream) const {
    for (const Copy& copy : list_) enqueue_bytes(stream, copy.to, copy.from, copy.bytes);
  }

 private:
  struct Copy {
    std::byte* to;
    const std::byte* from;
    std::size_t bytes;
  };

  std::vector<Copy> list_;
};

std::size_t total_bytes(const Blocks& blocks, int count) {
  std::size_t total = 0;
  for (int index = 0; index < count; ++index) total += blocks[index].bytes;
  return total;
}

// Blocks of the same sizes, one after another from `start`.
std::vector<Buffer> packed_like(const Blocks& blocks, int count, std::byte* start) {
  std::vector<Buffer> packed;
  for (int index = 0; index < count; start += packed.back().bytes, ++index) {
    packed.push_back(datatype::host_bytes(start, blocks[index].bytes));
  }
  return packed;
}

// Described as the originals are, since ranks take a call's size from its form.
Blocks describe_like(const Blocks& blocks, const std::vector<Buffer>& packed) {
  if (packed.empty()) return {};
  if (!blocks.list().empty()) return Blocks(packed);
  return {packed.front(), packed.size() > 1 ? static_cast<std::ptrdiff_t>(packed.front().bytes) : 0};
}

void multiply(std::span<std::byte> data, const std::byte* factor, std::size_t element_size,
              memory::ReduceKernel kernel) {
  std::array<std::byte, 4096> factors;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled as far as it is read
  const std::size_t piece = std::min(factors.size(), data.size());
  for (std::size_t at = 0; at < piece; at += element_size) std::memcpy(&factors[at], factor, element_size);
  for (std::size_t at = 0; at < data.size(); at += piece) {
    kernel(&data[at], &data[at], factors.data(), std::min(piece, data.size() - at) / element_size);
  }
}

}  // namespace

HostRoute::HostRoute(Clique& clique, cuda::Context& context)
    : clique_(clique),
      context_(context),
      stage_(std::make_shared<cuda::Block>(context.pinned().take(kFirstStage))),
      stage_size_(kFirstStage) {}

std::byte* HostRoute::reserve(Script& script, std::size_t bytes) {
  if (bytes > stage_size_) {
    const std::size_t size = os::round_up(bytes, std::bit_floor(bytes) / 2);
    stage_ = std::make_shared<cuda::Block>(context_.pinned().take(size));
    stage_size_ = size;
  }
  script.memory.push_back(stage_);
  return stage_->data();
}

void HostRoute::add(Script& script, const StreamCall& asked) {
  const collective::Call& call = asked.call;
  const Scaling& scaling = asked.scaling;
  const Blocks& input = input_of(call);
  const BlockCounts counts = BlockCounts::of(call, clique_.rank(), clique_.size());
  const std::size_t in_bytes = total_bytes(input, counts.in);
  const std::size_t out_bytes = total_bytes(call.out, counts.out);

  // The stage holds the factor, the input and the output.
  const bool overlaid = call.pattern == Pattern::kAllreduce || call.pattern == Pattern::kBroadcast;
  const std::size_t out_offset = overlaid ? 0 : os::round_up(in_bytes, os::kCacheLine);
  std::byte* const factor = reserve(script, os::kCacheLine + out_offset + out_bytes);
  const std::span in(factor + os::kCacheLine, in_bytes);
  const std::span out(in.data() + out_offset, out_bytes);
  const std::vector<Buffer> ins = packed_like(input, counts.in, in.data());
  const std::vector<Buffer> outs = packed_like(call.out, counts.out, out.data());

  Copies down;
  Copies up;
  if (scaling.factor_on_device != nullptr) down.add(factor, scaling.factor_on_device, call.reduction->element_size);
  down.add(describe_like(input, ins), input, counts.in);
  up.add(call.out, describe_like(call.out, outs), counts.out);

  collective::Call staged = call;
  staged.in_place = call.pattern == Pattern::kAllreduce;
  staged.in = call.pattern == Pattern::kBroadcast ? Blocks() : describe_like(input, ins);
  staged.out = describe_like(call.out, outs);
  const auto run = [&clique = clique_, kept = KeptCall(staged), scaling, factor, in, out] {
    const collective::Reduction* reduction = kept.get().reduction;
    if (scaling.multiply != nullptr) {
      const std::byte* by = scaling.factor_on_device != nullptr ? factor : scaling.factor.data();
      multiply(in, by, reduction->element_size, scaling.multiply);
    }
    clique.run(kept.get());
    if (scaling.divisor != 1) {
      const cuda::ScaleJob job{out.data(), out.data(), out.size(), reduction->element, scaling.divisor};
      cuda::visit_number(job.element, cuda::ScaleOnHost{job});
    }
  };
  script.steps.push_back({std::move(down), run});
  script.steps.push_back({std::move(up), {}});
}

void HostRoute::add(Script& script, const collective::Name& name, std::span<const Transfer> transfers) {
  std::size_t bytes = 0;
  for (const Transfer& transfer : transfers) bytes += transfer.buffer.bytes;
  std::byte* next = reserve(script, bytes);

  Copies down;
  Copies up;
  std::vector<Transfer> staged(transfers.begin(), transfers.end());
  for (const Transfer::Direction direction : {Transfer::Direction::kSend, Transfer::Direction::kReceive}) {
    for (Transfer& transfer : staged) {
      if (transfer.direction != direction) continue;
      const Buffer own = std::exchange(transfer.buffer, datatype::host_bytes(next, transfer.buffer.bytes));
      direction == Transfer::Direction::kSend ? down.add(next, own.base, own.bytes) : up.add(own.base, next, own.bytes);
      next += own.bytes;
    }
  }
  script.steps.push_back({std::move(down), [&clique = clique_, name, staged] { clique.run(name, staged); }});
  script.steps.push_back({std::move(up), {}});
}

}  // namespace baton::clique
