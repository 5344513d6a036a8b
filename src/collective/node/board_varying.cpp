// Calls on the board whose blocks only their two ends know the sizes of.
//
// A writer posts the length of its block for each reader, and then the blocks themselves if all of them fit. Its word
// gives the size of that post. Blocks that do not fit are left for messages.
#include <limits>
#include <utility>

#include "collective/node/board.hpp"

namespace baton::collective {
namespace {

using Length = std::uint32_t;

Length length_at(const std::byte* post, int index) {
  Length length = 0;
  std::memcpy(&length, post + index * sizeof length, sizeof length);
  return length;
}

}  // namespace

// Returns whether the blocks went too.
bool Board::post_varying(const Call& call) {
  const bool gathers = call.pattern == Pattern::kGather;
  const bool writes = call.pattern == Pattern::kAlltoall || (rank_ == call.root) != gathers;
  const auto for_blocks = [&](auto action) {
    if (writes && gathers) action(call.in.one());
    if (writes && !gathers) for_others([&](int reader) { action(call.in[reader]); });
  };
  std::size_t table = 0;
  std::size_t data = 0;
  for_blocks([&](const Buffer& block) {
    table += sizeof(Length);
    data += block.bytes;
  });
  const bool fitting = table + data <= sheet_size_;

  begin_turn(call.pattern, call.root, 0, sheet_size_);
  bytes_ = fitting ? table + data : table;
  in_cells_ = bytes_ <= sizeof(Cell::data);
  std::byte* next_length = slot(rank_);
  std::byte* next_block = next_length + table;
  for_blocks([&](const Buffer& block) {
    const auto length = static_cast<Length>(std::min<std::size_t>(block.bytes, std::numeric_limits<Length>::max()));
    std::memcpy(std::exchange(next_length, next_length + sizeof length), &length, sizeof length);
    if (fitting) put(block, std::exchange(next_block, next_block + block.bytes));
  });
  word_ |= kVaryingBit;
  post(word_ | bytes_ << kSizeShift);
  return fitting;
}

// Returns whether the block has arrived.
bool Board::take_varying(const Call& call, int writer, Buffer to) {
  const std::uint32_t word = await_word(writer);
  if ((word & kKindMask) != word_) fail_against(writer);
  bytes_ = word >> kSizeShift;
  in_cells_ = bytes_ <= sizeof(Cell::data);
  if (!in_cells_) fetch_sheet(writer);

  const std::byte* post = slot(writer);
  const bool gathers = call.pattern == Pattern::kGather;
  const int index = gathers ? 0 : index_among_others(rank_, writer);
  const std::size_t table = (gathers ? 1 : size_ - 1) * sizeof(Length);
  const std::size_t length = length_at(post, index);
  const bool posted = bytes_ > table || length == 0;
  if (length > to.bytes && (posted || to.bytes == 0)) [[unlikely]] {
    fail(Cause::kTruncated, "rank {} sent {} bytes where rank {} expects {}", writer, length, rank_, to.bytes);
  }
  if (!posted) return false;
  std::size_t offset = table;
  for (int earlier = 0; earlier < index; ++earlier) offset += length_at(post, earlier);
  to.bytes = length;
  get(post + offset, to);
  return true;
}

std::optional<Call> Board::run_varying(const Call& call) {
  const bool sent = post_varying(call);
  const bool at_root = rank_ == call.root;
  if (call.pattern == Pattern::kAlltoall || at_root) copy_own(call.in[rank_], call.out[rank_]);

  std::uint64_t missing = 0;  // a bit for each writer
  const auto take = [&](int writer) {
    if (!take_varying(call, writer, call.out[writer])) missing |= std::uint64_t{1} << writer;
  };
  if (call.pattern == Pattern::kAlltoall || (call.pattern == Pattern::kGather && at_root)) {
    for_others(take);
    all_posted_ = true;
  } else if (call.pattern == Pattern::kScatter && !at_root) {
    take(call.root);
    all_posted_ = size_ == 2;
  }
  if (suspicious_) look_into_suspicion();
  if (sent && missing == 0) return std::nullopt;

  // Both ends skip empty blocks.
  left_over_.assign(2 * size_, {});
  const std::span<Buffer> in = std::span(left_over_).first(size_);
  const std::span<Buffer> out = std::span(left_over_).last(size_);
  for_others([&](int rank) {
    if (!sent) in[rank] = call.in[rank];
    if ((missing >> rank & 1) != 0) out[rank] = call.out[rank];
  });
  Call rest = call;
  rest.in = call.pattern == Pattern::kGather ? Blocks(in[call.root]) : Blocks(in);
  rest.out = call.pattern == Pattern::kScatter ? Blocks(out[call.root]) : Blocks(out);
  return rest;
}

}  // namespace baton::collective
