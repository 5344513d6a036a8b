#include "collective/custom/proven.hpp"

#include <array>
#include <numeric>
#include <optional>

#include "collective/algorithms/algorithms.hpp"

namespace baton::collective::custom {
namespace {

using Type = Instruction::Type;

std::uint64_t digest_of(std::string_view text) {
  return std::accumulate(text.begin(), text.end(), kEmptyDigest,
                         [](std::uint64_t digest, unsigned char letter) { return add_to_digest(digest, letter); });
}

// The blocks as one buffer, if they lie end to end.
std::optional<Buffer> as_one(const Blocks& blocks, int count) {
  if (count == 0) return Buffer{};
  Buffer whole = slice(blocks[0], 0, 0);
  for (int i = 0; i < count; ++i) {
    if (!blocks[i].contiguous() || blocks[i].base != whole.base + whole.bytes) return std::nullopt;
    whole.bytes += blocks[i].bytes;
  }
  return whole;
}

}  // namespace

Proven::Proven(std::string_view text)
    : program_(parse(text)), findings_(prove(program_)), digest_(digest_of(text_of(program_))) {}

bool Proven::serves(const Problem& problem, int root) const {
  return problem.pattern == program_.pattern && !problem.varying && problem.bytes != 0 &&
         problem.bytes >= program_.least_bytes && problem.bytes <= program_.most_bytes &&
         (!program_.has_root() || root == program_.root) && (problem.commutative || findings_.keeps_order);
}

void Proven::record(const Crew& crew, const Call& call) const {
  Schedule& schedule = crew.schedule;
  const std::size_t block = problem_of(call.pattern, call, crew.size()).bytes;
  const std::size_t unit = program_.reduces() ? call.reduction->element_size : 1;
  const auto offset = [&](std::size_t chunk) {
    return chunk / program_.chunks * block +
           cut_point(block, unit, program_.chunks, static_cast<int>(chunk % program_.chunks));
  };

  const Blocks& given = call.pattern == Pattern::kBroadcast ? call.out : call.in;
  const int inputs = program_.blocks(Space::kInput, crew.rank);
  const int outputs = program_.blocks(Space::kOutput, crew.rank);
  // The root of a scatter in place has its result already, in memory that it may not write.
  const bool wants_result = !call.in_place || call.pattern != Pattern::kScatter || crew.rank != call.root;
  const std::optional<Buffer> output = wants_result ? as_one(call.out, outputs) : std::nullopt;
  const bool endangered = call.in_place && output && !findings_.safe_in_place[crew.rank];
  const std::optional<Buffer> input = endangered ? std::nullopt : as_one(given, inputs);
  const std::array spaces{input ? *input : algorithms::join(crew, given, inputs),
                          output ? *output : schedule.scratch(outputs * block),
                          schedule.scratch(offset(program_.length(Space::kScratch, crew.rank)))};
  const auto at = [&](const Range& range) {
    return slice(spaces[static_cast<int>(range.space)], offset(range.first), offset(range.end()) - offset(range.first));
  };

  for (const Instruction& step : program_.steps[crew.rank]) {
    switch (step.type) {
      case Type::kSend:
        crew.send(step.peer, at(step.left));
        break;
      case Type::kReceive:
        crew.receive(step.peer, at(step.result));
        break;
      case Type::kWait:
        crew.wait();
        break;
      case Type::kCopy:
        schedule.copy(at(step.left), at(step.result));
        break;
      case Type::kReduce:
        schedule.reduce(at(step.result), at(step.left), at(step.right));
        break;
    }
  }
  crew.wait();
  if (output || !wants_result) return;
  for (int i = 0; i < outputs; ++i) schedule.copy(slice(spaces[1], i * block, block), call.out[i]);
}

}  // namespace baton::collective::custom
