#include "collective/node/shared_work.hpp"

#include <algorithm>

#include "collective/algorithms/algorithms.hpp"
#include "memory/device/allocator.hpp"
#include "os/settings.hpp"

namespace baton::collective {
namespace {

os::Counter shared_chunks("shared_reduction_chunks", "Chunks of nonblocking reductions that this rank did for all.");

// Below this, system calls cost more than the overlap is worth.
constexpr std::size_t kLeastBytes = 1 << 20;
constexpr std::size_t kChunkBytes = 128 << 10;

std::uint64_t address_of(const Buffer& buffer) { return reinterpret_cast<std::uintptr_t>(buffer.base); }
std::byte* pointer_to(std::uint64_t address) { return reinterpret_cast<std::byte*>(address); }

}  // namespace

bool suits_shared_work(const Problem& problem, const Shape& shape) {
  if (problem.pattern == Pattern::kReduceScatter) return problem.bytes * shape.ranks >= kLeastBytes;
  return (problem.pattern == Pattern::kAllreduce || problem.pattern == Pattern::kReduce) &&
         problem.bytes >= kLeastBytes;
}

SharedWork::SharedWork(Team& team, const Call& call, const Reduction& reduction)
    : team_(team),
      reduction_(reduction),
      bytes_(call.in.one().bytes),
      chunk_(os::round_up(kChunkBytes, reduction.element_size)),
      mine_{address_of(call.in[0]), address_of(call.out.one())},
      offers_(team.size()) {
  // The program's own operator is for its own threads to run.
  bool willing = reduction.kernel != nullptr && call.in[0].plain() && call.out.one().plain();
  if (call.pattern == Pattern::kReduceScatter) {
    bytes_ = 0;
    for (int rank = 0; rank < team.size(); ++rank) {
      if (rank == team.rank()) mine_.out_begin = bytes_;
      willing = willing && !call.in_place && call.in[rank].plain() && address_of(call.in[rank]) == mine_.in + bytes_;
      bytes_ += call.in[rank].bytes;
    }
  }
  // The kernel cannot copy a PCI device's memory for another process.
  willing = willing && !memory::device::foreign_arena_at(call.in[0].base) &&
            !memory::device::foreign_arena_at(call.out.one().base);
  const bool keeps_result = call.pattern != Pattern::kReduce || team.rank() == call.root;
  mine_.out_end = mine_.out_begin + (keeps_result ? call.out.one().bytes : 0);
  mine_.willing = static_cast<std::int32_t>(willing);

  const Blocks offers(datatype::host_bytes(offers_.data(), sizeof(Offer)), sizeof(Offer));
  algorithms::allgather_flat({greeting_, team.peers(), team.rank(), {}}, {.in = offers[team.rank()], .out = offers});
}

void SharedWork::offer() {
  message::Engine& engine = team_.engine();
  Offer& offer = offers_[team_.rank()] = mine_;
  for (const message::PeerId peer : team_.peers()) {
    if (offer.willing != 0 && peer != engine.self() && !engine.can_access(peer)) offer.willing = 0;
  }
  if (team_.rank() == 0 && offer.willing != 0) {
    offer.plot = Annex::of(engine, engine.self()).lease(team_.size(), sizeof(Tally));
  }
}

bool SharedWork::accept() {
  if (offers_[0].plot == kNoPlot) return false;
  Plot plot(Annex::of(team_.engine(), team_.peers()[0]), offers_[0].plot);
  if (std::any_of(offers_.begin(), offers_.end(), [](const Offer& offer) { return offer.willing == 0; })) return false;
  plot_.emplace(std::move(plot));
  slices_left_ = team_.size();
  return true;
}

bool SharedWork::another_rank_waits() const {
  const message::Engine& engine = team_.engine();
  return std::any_of(team_.peers().begin(), team_.peers().end(),
                     [&](message::PeerId peer) { return peer != engine.self() && engine.is_waiting(peer); });
}

message::Step SharedWork::advance(message::Effort effort) {
  Tally& tally = *plot_->at<Tally>(0);
  if (tally.finished.load(std::memory_order_acquire) == bytes_) {
    const bool failed = tally.failed.load(std::memory_order_relaxed);
    plot_.reset();
    if (failed) fail(Cause::kBuffer, "some rank's buffer could not be read or written");
    return message::Step::kFinished;
  }
  if (slices_left_ == 0) return message::Step::kIdle;
  if (effort == message::Effort::kTest && another_rank_waits()) return message::Step::kPolling;

  const int slice = (team_.rank() + slices_left_) % team_.size();
  const auto start_of = [&](int index) { return cut_point(bytes_, reduction_.element_size, team_.size(), index); };
  const std::size_t offset = start_of(slice) + tally.claimed[slice].fetch_add(chunk_, std::memory_order_relaxed);
  if (offset >= start_of(slice + 1)) {
    --slices_left_;
    return message::Step::kProgressed;
  }
  const std::size_t bytes = std::min(chunk_, start_of(slice + 1) - offset);
  try {
    reduce_chunk(offset, bytes);
  } catch (const std::exception&) {
    tally.failed.store(true, std::memory_order_relaxed);
  }
  if (tally.finished.fetch_add(bytes, std::memory_order_release) + bytes == bytes_) {
    for (const message::PeerId peer : team_.peers()) team_.engine().wake(peer);
  }
  return message::Step::kProgressed;
}

void SharedWork::reduce_chunk(std::size_t offset, std::size_t bytes) {
  shared_chunks.add();
  message::Engine& engine = team_.engine();
  if (sum_.bytes == 0) {
    sum_ = greeting_.scratch(chunk_);
    operand_ = greeting_.scratch(sum_.bytes);
  }
  const auto operand = [&](int rank, std::byte* room) -> const std::byte* {
    if (rank == team_.rank()) return pointer_to(mine_.in + offset);
    engine.read(team_.peers()[rank], offers_[rank].in + offset, {room, bytes});
    return room;
  };
  const std::byte* partial = operand(0, sum_.base);
  for (int rank = 1; rank < team_.size(); ++rank) {
    combine(reduction_, sum_.base, partial, operand(rank, partial == sum_.base ? operand_.base : sum_.base), bytes);
    partial = sum_.base;
  }

  for (int rank = 0; rank < team_.size(); ++rank) {
    const Offer& offer = offers_[rank];
    const std::size_t begin = std::max(offset, offer.out_begin);
    const std::size_t end = std::min(offset + bytes, offer.out_end);
    if (begin >= end) continue;
    const std::span result(sum_.base + (begin - offset), end - begin);
    const std::uint64_t address = offer.out + (begin - offer.out_begin);
    if (rank == team_.rank()) {
      memory::copy(pointer_to(address), result.data(), result.size(), memory::Stores::kCached);
    } else {
      engine.write(team_.peers()[rank], address, result);
    }
  }
}

}  // namespace baton::collective
