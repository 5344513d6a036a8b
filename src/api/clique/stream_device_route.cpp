// The data is cut into a part for each rank, and goes in rounds of as much of each part as a slot holds:
//
//   load     Each rank copies its input's part p into slot p of its own arena.
//   combine  Rank r reads slot r of the others' arenas, and writes the result to its output, or to its own slot r if
//            others want it.
//   collect  Those copy slot p of rank p's arena to their output's part p.
//
// The ranks' threads meet between the stages. No kernel waits for a peer, so ranks may take turns on one GPU. A rank
// writes only its own memory, and meets the others after all that it reads of theirs. So one that fails and lets its
// stream run on cannot spoil a result unnoticed, and nobody needs the arena of one that has finished.
#include <algorithm>

#include "api/clique/stream_script.hpp"
#include "collective/collective.hpp"
#include "memory/cuda/arithmetic.hpp"
#include "memory/cuda/reduce.hpp"
#include "os/mapping.hpp"

namespace baton::clique {
namespace {

namespace cuda = memory::cuda;
using collective::Call;
using collective::Pattern;
using enum Pattern;

bool has_one_buffer(Pattern pattern) { return pattern == kAllreduce || pattern == kReduce || pattern == kBroadcast; }
bool gathers(Pattern pattern) { return pattern == kAllgather || pattern == kGather; }
bool collects(Pattern pattern) { return has_one_buffer(pattern) || gathers(pattern); }

// Of one block, which every rank knows.
std::size_t block_bytes(const Call& call) {
  return (call.pattern == kBroadcast || call.pattern == kScatter ? call.out : call.in)[0].bytes;
}

// What ranks must agree about. The engine sees only their meetings.
struct Signature {
  std::uint64_t bytes;
  std::int32_t root;
  Pattern pattern;
  memory::Operator op;
  memory::Element element;

  static Signature of(const Call& call) {
    const collective::Reduction reduction = call.reduction != nullptr ? *call.reduction : collective::Reduction{};
    return {block_bytes(call), call.root, call.pattern, reduction.op, reduction.element};
  }
  friend bool operator==(const Signature&, const Signature&) = default;
};

// A rank whose call is short enough for the other route is then told of a difference that it can understand.
collective::Name name_of_meeting(collective::Name name) {
  const std::string text = fmt::format("{} of more data", name.text.data());
  if (text.size() < name.text.size()) std::ranges::copy(text, name.text.begin());
  return name;
}

// Nobody leaves the barrier before all have heard that all are here. So a rank that gives up waiting is missed.
void meet(collective::Team& team, const collective::Name& name, const Signature& own) {
  std::vector<Signature> all(team.size());
  collective::allgather(team, name_of_meeting(name), &own, all.data(), sizeof own);
  for (int rank = 0; rank < team.size(); ++rank) {
    if (all[rank] == own) continue;
    if (all[rank].bytes != own.bytes) {
      fail(Cause::kMismatch, "rank {} has {} bytes where rank {} has {}", rank, all[rank].bytes, team.rank(),
           own.bytes);
    }
    fail(Cause::kMismatch, "rank {} differs from rank {} in its call, root, datatype or operation", rank, team.rank());
  }
  collective::barrier(team, name);
}

// One rank's side of a call. Each stage queues its work on the bytes of every part from `offset` on.
class Rounds {
 public:
  Rounds(const StreamCall& asked, int rank, int size, const Arena* arena, const cuda::Kernels* kernels)
      : pattern_(asked.call.pattern),
        root_(asked.call.root),
        rank_(rank),
        size_(size),
        bytes_(block_bytes(asked.call)),
        part_(has_one_buffer(pattern_) ? os::round_up((bytes_ + size - 1) / size, Arena::kAlignment) : bytes_),
        scaling_(asked.scaling),
        arena_(arena),
        kernels_(kernels) {
    if (asked.call.reduction != nullptr) reduction_ = *asked.call.reduction;
    const BlockCounts counts = BlockCounts::of(asked.call, rank, size);
    ins_ = parts_of(input_of(asked.call), counts.in);
    outs_ = parts_of(asked.call.out, counts.out);
  }

  [[nodiscard]] std::size_t part_size() const { return part_; }

  void alone(cuda::StreamHandle stream) const { contribute(stream, outs_[0], ins_[0], bytes_); }

  void load(cuda::StreamHandle stream, std::size_t offset) const {
    for (int part = 0; part < size_; ++part) {
      if (part == rank_ || ins_[part] == nullptr) continue;
      contribute(stream, arena_->slot(rank_, part), ins_[part] + offset, length(part, offset));
    }
  }

  void combine(cuda::StreamHandle stream, std::size_t offset) const {
    const std::size_t bytes = length(rank_, offset);
    if (bytes == 0) return;
    const auto source = [&](int rank) { return rank == rank_ ? ins_[rank] + offset : arena_->slot(rank, rank_); };
    if (pattern_ == kAlltoall) {
      for (int step = 0; step < size_; ++step) {
        enqueue_bytes(stream, outs_[after(step)] + offset, source(after(step)), bytes);
      }
      return;
    }
    std::byte* const target = collects(pattern_) ? arena_->slot(rank_, rank_) : outs_[rank_] + offset;
    if (!reduction_) return enqueue_bytes(stream, target, source(gathers(pattern_) ? rank_ : root_), bytes);

    const std::byte* so_far = source(rank_);
    if (scaling_.multiply != nullptr) contribute(stream, target, std::exchange(so_far, target), bytes);
    for (int step = 1; step < size_; ++step, so_far = target) {
      cuda::enqueue(*kernels_, stream,
                    cuda::ReduceJob{target, so_far, source(after(step)), bytes, reduction_->op, reduction_->element});
    }
    if (scaling_.divisor == 1) return;
    cuda::enqueue(*kernels_, stream, cuda::ScaleJob{target, target, bytes, reduction_->element, scaling_.divisor});
  }

  void collect(cuda::StreamHandle stream, std::size_t offset) const {
    for (int step = 0; step < size_; ++step) {
      const int part = after(step);
      if (outs_[part] == nullptr || (!reduction_ && outs_[part] == ins_[part])) continue;
      enqueue_bytes(stream, outs_[part] + offset, arena_->slot(part, part), length(part, offset));
    }
  }

 private:
  // Each rank starts with a different peer, so that their links share the load.
  [[nodiscard]] int after(int step) const { return (rank_ + step) % size_; }

  // Null for those that this rank does not have.
  [[nodiscard]] std::vector<std::byte*> parts_of(const collective::Blocks& blocks, int count) const {
    std::vector<std::byte*> parts(size_);
    for (int part = 0; part < size_ && count != 0; ++part) {
      if (has_one_buffer(pattern_)) {
        parts[part] = datatype::displaced(blocks[0].base, static_cast<std::ptrdiff_t>(part * part_));
      } else if (count == size_ || part == rank_) {
        parts[part] = blocks[count == size_ ? part : 0].base;
      }
    }
    return parts;
  }

  // Parts of one buffer may be short or empty towards its end.
  [[nodiscard]] std::size_t length(int part, std::size_t offset) const {
    const std::size_t whole =
        has_one_buffer(pattern_) ? std::min(part_, bytes_ - std::min(bytes_, part * part_)) : part_;
    return std::min(arena_->slot_size(), whole - std::min(whole, offset));
  }

  void contribute(cuda::StreamHandle stream, std::byte* to, const std::byte* from, std::size_t bytes) const {
    if (scaling_.multiply == nullptr || bytes == 0) return enqueue_bytes(stream, to, from, bytes);
    cuda::enqueue(*kernels_, stream,
                  cuda::ScaleJob{to, from, bytes, reduction_->element, 0, scaling_.factor_on_device, scaling_.factor});
  }

  Pattern pattern_;
  int root_;
  int rank_;
  int size_;
  std::size_t bytes_;
  std::size_t part_;
  std::optional<collective::Reduction> reduction_;
  Scaling scaling_;
  const Arena* arena_;
  const cuda::Kernels* kernels_;
  std::vector<std::byte*> ins_;
  std::vector<std::byte*> outs_;
};

bool gpu_can_do(const collective::Reduction& reduction) {
  return reduction.kernel == memory::reduce_kernel(reduction.op, reduction.element) &&
         cuda::kernel_alignment(reduction.op, reduction.element) != 0 &&
         Arena::kAlignment % reduction.element_size == 0;
}

}  // namespace

bool DeviceRoute::suits(const Call& call) const {
  const bool alone = clique_.size() == 1;
  if (call.pattern == kBarrier || call.varying || (!alone && !arena_)) return false;
  if (call.reduction != nullptr &&
      !(gpu_can_do(*call.reduction) && (alone ? kernels_ != nullptr : arena_->can_reduce()))) {
    return false;
  }
  const std::size_t bytes = block_bytes(call) * (has_one_buffer(call.pattern) ? 1 : clique_.size());
  return alone || bytes >= arena_->least_bytes();
}

void DeviceRoute::add(Script& script, const StreamCall& asked) const {
  const auto rounds = std::make_shared<const Rounds>(asked, clique_.rank(), clique_.size(), arena_.get(), kernels_);
  if (clique_.size() == 1) return script.steps.push_back({[=](auto stream) { rounds->alone(stream); }, {}});

  script.memory.push_back(arena_);
  const Pattern pattern = asked.call.pattern;
  const auto meeting = [&clique = clique_, name = asked.call.name, signature = Signature::of(asked.call)] {
    clique.run(name, [&](collective::Team& team) { meet(team, name, signature); });
  };
  for (std::size_t offset = 0; offset < rounds->part_size(); offset += arena_->slot_size()) {
    // A gather loads nothing, but must wait until its slot of the round before has been collected.
    if (!gathers(pattern) || offset != 0) {
      script.steps.push_back({[=](auto stream) { rounds->load(stream, offset); }, meeting});
    }
    script.steps.push_back({[=](auto stream) { rounds->combine(stream, offset); }, meeting});
    if (collects(pattern)) script.steps.push_back({[=](auto stream) { rounds->collect(stream, offset); }, {}});
  }
  if (collects(pattern)) script.steps.back().then_on_host = meeting;
}

}  // namespace baton::clique
