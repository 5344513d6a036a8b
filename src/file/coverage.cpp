#include "file/coverage.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace baton::file {
namespace {

constexpr std::size_t kBits = 64;
constexpr std::uint64_t kAll = ~std::uint64_t{0};

inline void set_bits(std::uint64_t* words, std::size_t first, std::size_t count) {
  const std::size_t last = first + count - 1;
  const std::uint64_t head = kAll << first % kBits;
  const std::uint64_t tail = kAll >> (kBits - 1 - last % kBits);
  if (first / kBits == last / kBits) {
    words[first / kBits] |= head & tail;
    return;
  }
  words[first / kBits] |= head;
  std::fill(words + first / kBits + 1, words + last / kBits, kAll);
  words[last / kBits] |= tail;
}

// Runs less than a word apart. Any 64 of them span `stride` whole words, after which the pattern repeats.
void set_fine_bits(std::uint64_t* words, std::size_t first, const Series& series, std::size_t periods) {
  const std::size_t stride = series.stride;
  std::array<std::uint64_t, kBits + 1> pattern{};
  for (std::size_t run = 0; run < kBits; ++run) {
    set_bits(pattern.data(), first % kBits + run * stride, series.first.length);
  }
  for (words += first / kBits; periods != 0; --periods, words += stride) {
    for (std::size_t word = 0; word <= stride; ++word) words[word] |= pattern[word];
  }
}

}  // namespace

void Coverage::reset(Range range) {
  range_ = range;
  words_.assign(range.size() / kBits + 3, 0);  // a fine pattern may reach past its last run
}

void Coverage::add(std::span<const Series> runs) {
  for (const Series& series : runs) {
    const std::size_t first = series.first.displacement - range_.begin;
    const std::size_t periods = series.stride <= static_cast<Offset>(kBits) ? series.count / kBits : 0;
    if (periods != 0) set_fine_bits(words_.data(), first, series, periods);
    for (std::size_t run = periods * kBits; run < series.count; ++run) {
      set_bits(words_.data(), first + run * series.stride, series.first.length);
    }
  }
}

std::size_t Coverage::find(bool covered, std::size_t from) const {
  const std::uint64_t flip = covered ? 0 : kAll;
  std::size_t word = from / kBits;
  std::uint64_t bits = (words_[word] ^ flip) & kAll << from % kBits;
  while (bits == 0 && ++word < words_.size()) bits = words_[word] ^ flip;
  return std::min(range_.size(), word * kBits + std::countr_zero(bits));
}

void Coverage::list(std::vector<Series>& runs) const {
  runs.clear();
  for (std::size_t begin = find(true, 0); begin < range_.size();) {
    const std::size_t end = find(false, begin);
    append(runs, {range_.begin + static_cast<Offset>(begin), end - begin});
    begin = find(true, end);
  }
}

}  // namespace baton::file
