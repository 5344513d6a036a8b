// Collective buffering: ranks hand their pieces to a few aggregators, which read or write whole windows of the file.
// docs/files.md describes the protocol.
#pragma once

#include <span>

#include "file/file.hpp"
#include "file/sieve.hpp"

namespace baton::file {

// What each rank tells all others of its part in a collective access.
struct Summary {
  Range hull;
  std::size_t bytes = 0;
  std::size_t runs = 0;
  std::size_t ascends = 1;
};

// All ranks' parts as one.
Summary total_of(std::span<const Summary> parts);
bool worth_aggregating(std::span<const Summary> parts, Policy policy);

// One rank's part. Everything that it refers to outlives the routine.
struct Aggregation {
  communicator::Communicator& ranks;
  std::uint32_t number;  // among the file's collective accesses
  Direction direction;
  const Hints& hints;
  std::span<const Summary> parts;
  Cursor& cursor;
  Stream& stream;
  Sieve& sieve;
  Pause& pause;
};

// Ends when this rank's data is in the file, or in its memory. Throws if any of it is not.
Routine aggregate(const Aggregation& aggregation);

}  // namespace baton::file
