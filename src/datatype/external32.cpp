#include "datatype/external32.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "memory/numbers.hpp"

namespace baton::datatype {
namespace {

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(long double) == sizeof(memory::Quad));

template <class Word>
void swap_each(const std::byte* from, std::byte* to, std::size_t count) {
  for (std::size_t at = 0; at < count * sizeof(Word); at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, from + at, sizeof word);
    word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof word));
    std::memcpy(to + at, &word, sizeof word);
  }
}

// Handles the common numbers, which only change their byte order.
bool swap_words(Scalar scalar, const std::byte* from, std::byte* to, std::size_t count) {
  if (scalar.size != scalar.external_size || scalar.size > 8) return false;
  if (scalar.size == 1) std::memcpy(to, from, count);
  if (scalar.size == 2) swap_each<std::uint16_t>(from, to, count);
  if (scalar.size == 4) swap_each<std::uint32_t>(from, to, count);
  if (scalar.size == 8) swap_each<std::uint64_t>(from, to, count);
  return true;
}

template <class From, class To>
void cast_in_place(std::byte* number) {
  From from{};
  std::memcpy(&from, number, sizeof from);
  const auto to = static_cast<To>(from);
  std::memcpy(number, &to, sizeof to);
}

void encode(Scalar scalar, const std::byte* from, std::byte* to, std::size_t count) {
  if (swap_words(scalar, from, to, count)) return;
  for (; count != 0; --count, from += scalar.size, to += scalar.external_size) {
    std::memcpy(to, from, scalar.external_size);
    if (scalar.encoding == Scalar::Encoding::kLongDouble) cast_in_place<long double, memory::Quad>(to);
    std::reverse(to, to + scalar.external_size);
  }
}

void decode(Scalar scalar, const std::byte* from, std::byte* to, std::size_t count) {
  if (swap_words(scalar, from, to, count)) return;
  for (; count != 0; --count, from += scalar.external_size, to += scalar.size) {
    const bool negative = scalar.encoding == Scalar::Encoding::kSigned && from[0] >= std::byte{0x80};
    std::reverse_copy(from, from + scalar.external_size, to);
    std::fill(to + scalar.external_size, to + scalar.size, negative ? std::byte{0xff} : std::byte{0});
    if (scalar.encoding == Scalar::Encoding::kLongDouble) cast_in_place<memory::Quad, long double>(to);
  }
}

// Passes a stream through host memory a stage at a time, so that short fields do not each cost a walk of the layout.
class Transcoder {
 public:
  Transcoder(const Buffer& from, const Buffer& to, bool encoding) : from_(from), to_(to), encoding_(encoding) {}

  void convert(Scalar scalar, std::size_t elements) {
    const std::size_t in_size = encoding_ ? scalar.size : scalar.external_size;
    const std::size_t out_size = encoding_ ? scalar.external_size : scalar.size;
    for (std::size_t left = elements * scalar.numbers; left != 0;) {
      const std::size_t count = std::min({left, (in_held_ - in_used_) / in_size, (kStage - out_used_) / out_size});
      if (count == 0) {
        flush();
        in_held_ = std::min(kStage, from_.bytes - read_);
        pack(from_, read_, {in_.data(), in_held_});
        continue;
      }
      (encoding_ ? encode : decode)(scalar, &in_[in_used_], &out_[out_used_], count);
      in_used_ += count * in_size;
      out_used_ += count * out_size;
      left -= count;
    }
  }

  void flush() {
    unpack({out_.data(), out_used_}, to_, written_);
    written_ += std::exchange(out_used_, 0);
    read_ += std::exchange(in_used_, 0);
  }

 private:
  static constexpr std::size_t kStage = 8192;

  const Buffer& from_;
  const Buffer& to_;
  bool encoding_;
  std::size_t read_ = 0;  // where in_ and out_ begin in their streams
  std::size_t written_ = 0;
  std::size_t in_held_ = 0;
  std::size_t in_used_ = 0;
  std::size_t out_used_ = 0;
  std::array<std::byte, kStage> in_;
  std::array<std::byte, kStage> out_;
};

void transcode(Transcoder& transcoder, const Signature& signature, std::size_t patterns) {
  struct Level {
    const Signature* signature;
    std::size_t patterns_left;
    std::size_t next_part;
  };
  std::vector<Level> levels{{&signature, patterns, 0}};
  while (!levels.empty()) {
    Level& level = levels.back();
    const auto& parts = level.signature->parts();
    if (parts.empty()) transcoder.convert(level.signature->scalar(), std::exchange(level.patterns_left, 0));
    if (level.patterns_left == 0) {
      levels.pop_back();
      continue;
    }
    const Signature::Part& part = parts[level.next_part];
    if (++level.next_part == parts.size()) level = {level.signature, level.patterns_left - 1, 0};
    levels.push_back({part.signature.get(), part.count, 0});
  }
  transcoder.flush();
}

}  // namespace

void to_external32(const Buffer& native, const Signature& signature, const Buffer& external) {
  Transcoder transcoder(native, external, true);
  transcode(transcoder, signature, native.bytes / signature.size());
}

void from_external32(const Buffer& external, const Signature& signature, const Buffer& native) {
  Transcoder transcoder(external, native, false);
  transcode(transcoder, signature, native.bytes / signature.size());
}

}  // namespace baton::datatype
