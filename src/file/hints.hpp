#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace baton::file {

using HintList = std::vector<std::pair<std::string, std::string>>;

enum class Policy : std::uint8_t { kAutomatic, kEnable, kDisable };

// How to read, or how to write.
struct Tactics {
  Policy aggregate = Policy::kAutomatic;
  Policy sieve = Policy::kAutomatic;
  std::size_t window = 1 << 20;  // of the file, that an independent access handles at a time
};

// Plain bytes, because every rank gets rank 0's.
struct Hints {
  // Ignores keys that it does not know and values that make no sense, as MPI asks.
  void apply(const HintList& list, int ranks);
  [[nodiscard]] HintList describe() const;

  Tactics reading;
  Tactics writing;
  std::size_t collective_window = 1 << 20;  // of the file, that an aggregator handles at a time
  int aggregators = 1;
  int permissions = 0666;
};

}  // namespace baton::file
