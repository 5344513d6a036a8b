#include "api/torch/order.hpp"

#include <array>
#include <span>
#include <utility>

namespace baton::torch {
namespace {

using collective::Blocks;
using collective::Pattern;
using datatype::Buffer;
using memory::Element;
using memory::Operator;

struct Collective {
  collective::Name name;
  Pattern pattern;
  bool input_for_each;
  bool output_for_each;
};

// These three are in the order of Python's enumerations.
constexpr std::array<Collective, 9> kCollectives{{{"barrier", Pattern::kBarrier, false, false},
                                                  {"broadcast", Pattern::kBroadcast, false, false},
                                                  {"gather", Pattern::kGather, false, true},
                                                  {"scatter", Pattern::kScatter, true, false},
                                                  {"all_gather", Pattern::kAllgather, false, true},
                                                  {"all_to_all", Pattern::kAlltoall, true, true},
                                                  {"reduce", Pattern::kReduce, false, false},
                                                  {"all_reduce", Pattern::kAllreduce, false, false},
                                                  {"reduce_scatter", Pattern::kReduceScatter, true, false}}};
constexpr std::array kOperators{Operator::kSum,    Operator::kProduct, Operator::kMin,   Operator::kMax,
                                Operator::kBitAnd, Operator::kBitOr,   Operator::kBitXor};
constexpr std::array kElements{Element::kInt8,  Element::kInt16,    Element::kInt32,  Element::kInt64,
                               Element::kUint8, Element::kUint16,   Element::kUint32, Element::kUint64,
                               Element::kHalf,  Element::kBfloat16, Element::kFloat,  Element::kDouble};

Buffer buffer_of(const Extent& extent, memory::Kind kind) {
  if (extent.address == 0 && extent.bytes != 0) {
    fail(Cause::kArgument, "a tensor of {} bytes has no storage", extent.bytes);
  }
  return {datatype::displaced(nullptr, static_cast<std::ptrdiff_t>(extent.address)), extent.bytes, nullptr,
          extent.bytes == 0 ? memory::Kind::kHost : kind};
}

Blocks blocks_of(std::span<const Extent> extents, int blocks, memory::Kind kind, std::vector<Buffer>& list) {
  if (extents.size() == 1) {
    Buffer first = buffer_of(extents[0], kind);
    first.bytes /= blocks;
    return {first, blocks == 1 ? 0 : static_cast<std::ptrdiff_t>(first.bytes)};
  }
  if (std::ssize(extents) != blocks)
    fail(Cause::kArgument, "{} tensors are given for {} ranks", extents.size(), blocks);
  list.reserve(blocks);
  for (const Extent& extent : extents) list.push_back(buffer_of(extent, kind));
  return Blocks(list);
}

}  // namespace

OrderedCall::OrderedCall(const CollectiveOrder& order, const clique::Clique& group, memory::Kind kind) {
  const Collective& collective = kCollectives.at(order.pattern);
  if (order.root < 0 || order.root >= group.size()) {
    fail(Cause::kArgument, "{}: the root is {}, but the group has {} ranks", collective.name.text.data(), order.root,
         group.size());
  }
  const std::span inputs(reinterpret_cast<const Extent*>(&order + 1), order.inputs);
  const std::span outputs(inputs.data() + inputs.size(), order.outputs);
  call_ = {.name = collective.name,
           .pattern = collective.pattern,
           .varying = order.varying != 0,
           .root = static_cast<int>(order.root),
           .in = blocks_of(inputs, collective.input_for_each ? group.size() : 1, kind, in_),
           .out = blocks_of(outputs, collective.output_for_each ? group.size() : 1, kind, out_)};
  // Python copies an input that overlaps the output in any other way.
  const Buffer own = call_.in[group.rank()];
  call_.in_place = !collective.input_for_each && own.bytes != 0 && own == call_.out[group.rank()];
  if (order.op < 0) return;
  reduction_ = collective::Reduction::of(kOperators.at(order.op), kElements.at(order.element));
  if (reduction_.kernel == nullptr) fail(Cause::kArgument, "a bitwise reduction needs integers");
  call_.reduction = &reduction_;
}

clique::Transfer transfer_of(const TransferOrder& order, memory::Kind kind) {
  if (!std::in_range<int>(order.peer) || !std::in_range<int>(order.tag)) {
    fail(Cause::kArgument, "the peer is {} and the tag {}, but both must be below 2^31", order.peer, order.tag);
  }
  using enum clique::Transfer::Direction;
  return {order.receives != 0 ? kReceive : kSend, static_cast<int>(order.peer), static_cast<int>(order.tag),
          buffer_of(order.extent, kind)};
}

const collective::Name& name_of(const clique::Transfer& transfer) {
  static constexpr collective::Name kSend = "send";
  static constexpr collective::Name kReceive = "recv";
  return transfer.direction == clique::Transfer::Direction::kSend ? kSend : kReceive;
}

}  // namespace baton::torch
