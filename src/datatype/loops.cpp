#include "datatype/loops.hpp"

#include <cstring>

namespace baton::datatype {
namespace {

// Ways to copy one run without a call or a branch. None touches a byte outside it: the gaps belong to the program.

template <std::size_t kSize>
struct Exactly {
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, kSize); }
};

// From kWidth bytes to twice that, as two moves that overlap.
template <std::size_t kWidth>
struct BothEnds {
  std::size_t size;
  void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, kWidth);
    std::memcpy(to + size - kWidth, from + size - kWidth, kWidth);
  }
};

struct AnySize {
  std::size_t size;
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, size); }
};

// Calls `loop` with the best way to copy runs of this size.
template <class Loop>
void specialise(std::size_t size, Loop loop) {
  if (size == 8) return loop(Exactly<8>{});
  if (size == 4) return loop(Exactly<4>{});
  if (size == 16) return loop(Exactly<16>{});
  if (size == 1) return loop(Exactly<1>{});
  if (size == 2) return loop(Exactly<2>{});
  if (size < 4) return loop(BothEnds<2>{size});
  if (size < 8) return loop(BothEnds<4>{size});
  if (size < 16) return loop(BothEnds<8>{size});
  if (size <= 32) return loop(BothEnds<16>{size});
  if (size <= 64) return loop(BothEnds<32>{size});
  loop(AnySize{size});
}

// For sizes that change from run to run, and so take as few branches as possible.
inline void copy_run(std::byte* to, const std::byte* from, std::size_t size) {
  if (size > 32) return AnySize{size}(to, from);
  if (size > 16) return BothEnds<16>{size}(to, from);
  if (size >= 8) return BothEnds<8>{size}(to, from);
  if (size >= 4) return BothEnds<4>{size}(to, from);
  to[0] = from[0];
  to[size / 2] = from[size / 2];
  to[size - 1] = from[size - 1];
}

}  // namespace

void copy_strided(std::byte* to, std::ptrdiff_t to_stride, const std::byte* from, std::ptrdiff_t from_stride,
                  std::size_t count, std::size_t size) {
  specialise(size, [=](auto copy) {
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < static_cast<std::ptrdiff_t>(count); ++i) {
      copy(to + i * to_stride, from + i * from_stride);
    }
  });
}

void gather(std::byte* packed, const std::byte* base, const std::ptrdiff_t* offsets, std::size_t count,
            std::size_t size) {
  specialise(size, [=](auto copy) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) copy(packed + i * size, base + offsets[i]);
  });
}

void scatter(const std::byte* packed, std::byte* base, const std::ptrdiff_t* offsets, std::size_t count,
             std::size_t size) {
  specialise(size, [=](auto copy) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) copy(base + offsets[i], packed + i * size);
  });
}

void gather_uneven(std::byte* packed, const std::byte* base, const std::ptrdiff_t* offsets, const std::size_t* starts,
                   std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t size = starts[i + 1] - starts[i];
    copy_run(packed, base + offsets[i], size);
    packed += size;
  }
}

void scatter_uneven(const std::byte* packed, std::byte* base, const std::ptrdiff_t* offsets, const std::size_t* starts,
                    std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t size = starts[i + 1] - starts[i];
    copy_run(base + offsets[i], packed, size);
    packed += size;
  }
}

}  // namespace baton::datatype
