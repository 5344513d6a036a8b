#include "datatype/loops.hpp"

#include <bit>
#include <cstdint>
#include <cstring>

#include "memory/copy.hpp"
#include "memory/vectors.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "datatype/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace baton::datatype::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

std::size_t pack_vectors(std::byte*, const std::byte*, std::ptrdiff_t, std::size_t, std::size_t) { return 0; }

#else

namespace hn = hwy::HWY_NAMESPACE;

// Wider vectors would take more shuffles for each store that they save.
constexpr std::size_t kWidth = HWY_MIN(32, HWY_MAX_BYTES);

// A vector of kBytes, filled with runs of kSize bytes. This beats the processors' gather instructions.
template <std::size_t kSize, std::size_t kBytes>
HWY_INLINE auto load_runs(const std::byte* from, std::ptrdiff_t stride) {
  constexpr hn::CappedTag<std::uint32_t, kBytes / 4> kTag;
  if constexpr (kBytes == kSize) {
    return hn::LoadU(kTag, reinterpret_cast<const std::uint32_t*>(from));
  } else {
    constexpr auto kRunsInHalf = static_cast<std::ptrdiff_t>(kBytes / kSize / 2);
    return hn::Combine(kTag, load_runs<kSize, kBytes / 2>(from + kRunsInHalf * stride, stride),
                       load_runs<kSize, kBytes / 2>(from, stride));
  }
}

template <std::size_t kSize>
std::size_t pack_vectors_of(std::byte* packed, const std::byte* from, std::ptrdiff_t stride, std::size_t count) {
  constexpr std::size_t kRuns = kWidth / kSize;
  const std::size_t whole = count - count % kRuns;
#pragma GCC unroll 2
  for (std::size_t done = 0; done < whole; done += kRuns) {
    hn::StoreU(load_runs<kSize, kWidth>(from + static_cast<std::ptrdiff_t>(done) * stride, stride),
               hn::CappedTag<std::uint32_t, kWidth / 4>(), reinterpret_cast<std::uint32_t*>(packed + done * kSize));
  }
  return whole;
}

// Packs several runs with each store, and returns how many it has packed. Fewer stores let the processor wait for
// more cache lines at once, and the lines of a packed stream are often another core's.
std::size_t pack_vectors(std::byte* packed, const std::byte* from, std::ptrdiff_t stride, std::size_t count,
                         std::size_t size) {
  if (size == 8) return pack_vectors_of<8>(packed, from, stride, count);
  if (size == 4) return pack_vectors_of<4>(packed, from, stride, count);
  return size == 16 ? pack_vectors_of<16>(packed, from, stride, count) : 0;
}

#endif

}  // namespace
}  // namespace baton::datatype::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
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

// More than 32 bytes, but too few to be worth a call.
struct InSteps {
  std::size_t size;
  void operator()(std::byte* to, const std::byte* from) const {
    constexpr std::size_t kStep = 32;
    for (std::size_t at = 0; at + kStep < size; at += kStep) std::memcpy(to + at, from + at, kStep);
    std::memcpy(to + size - kStep, from + size - kStep, kStep);
  }
};

struct AnySize {
  std::size_t size;
  void operator()(std::byte* to, const std::byte* from) const {
    constexpr std::size_t kLong = 2048;
    if (size >= kLong) return memory::copy(to, from, size, memory::Stores::kCached);
    std::memcpy(to, from, size);
  }
};

// Calls `loop` with the best way to copy runs of this size.
template <class Loop>
[[gnu::always_inline]] inline void specialise(std::size_t size, Loop loop) {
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
  if (size <= 128) return loop(InSteps{size});
  loop(AnySize{size});
}

// For sizes that change from run to run, and so take as few branches as possible.
inline void copy_run(std::byte* to, const std::byte* from, std::size_t size) {
  if (size > 64) return AnySize{size}(to, from);
  if (size > 32) return BothEnds<32>{size}(to, from);
  if (size > 16) return BothEnds<16>{size}(to, from);
  if (size >= 8) return BothEnds<8>{size}(to, from);
  if (size >= 4) return BothEnds<4>{size}(to, from);
  to[0] = from[0];
  to[size / 2] = from[size / 2];
  to[size - 1] = from[size - 1];
}

// Unpacks two 4-byte runs from each load, and returns how many it has unpacked.
std::size_t unpack_pairs(std::byte* to, std::ptrdiff_t stride, const std::byte* packed, std::size_t count) {
  static_assert(std::endian::native == std::endian::little);
  const auto whole = static_cast<std::ptrdiff_t>(count - count % 2);
#pragma GCC unroll 4
  for (std::ptrdiff_t done = 0; done < whole; done += 2) {
    std::uint64_t pair = 0;
    std::memcpy(&pair, packed + 4 * done, sizeof pair);
    const std::uint64_t second = pair >> 32;
    std::memcpy(to + done * stride, &pair, 4);
    std::memcpy(to + (done + 1) * stride, &second, 4);
  }
  return whole;
}

// Where one side is packed, moves most of the runs with fewer loads or stores than there are runs. Returns how many.
std::size_t copy_in_groups(std::byte* to, std::ptrdiff_t to_stride, const std::byte* from, std::ptrdiff_t from_stride,
                           std::size_t count, std::size_t size) {
  const auto packed_stride = static_cast<std::ptrdiff_t>(size);
  if (to_stride == packed_stride) return BATON_WIDEST(pack_vectors)(to, from, from_stride, count, size);
  return from_stride == packed_stride && size == 4 ? unpack_pairs(to, to_stride, from, count) : 0;
}

}  // namespace

void copy_strided(std::byte* to, std::ptrdiff_t to_stride, const std::byte* from, std::ptrdiff_t from_stride,
                  std::size_t count, std::size_t size) {
  constexpr std::size_t kWorthGrouping = 32;
  const std::size_t done = count < kWorthGrouping ? 0 : copy_in_groups(to, to_stride, from, from_stride, count, size);
  specialise(size, [=](auto copy) {
#pragma GCC unroll 4
    for (auto i = static_cast<std::ptrdiff_t>(done); i < static_cast<std::ptrdiff_t>(count); ++i) {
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
#endif
