// The innermost loops of packing and unpacking. Each moves `count` runs, none of them empty.
#pragma once

#include <cstddef>

namespace baton::datatype {

void copy_strided(std::byte* to, std::ptrdiff_t to_stride, const std::byte* from, std::ptrdiff_t from_stride,
                  std::size_t count, std::size_t size);

// Run i lies at base + offsets[i].
void gather(std::byte* packed, const std::byte* base, const std::ptrdiff_t* offsets, std::size_t count,
            std::size_t size);
void scatter(const std::byte* packed, std::byte* base, const std::ptrdiff_t* offsets, std::size_t count,
             std::size_t size);

// Run i also has its own size, starts[i + 1] - starts[i].
void gather_uneven(std::byte* packed, const std::byte* base, const std::ptrdiff_t* offsets, const std::size_t* starts,
                   std::size_t count);
void scatter_uneven(const std::byte* packed, std::byte* base, const std::ptrdiff_t* offsets, const std::size_t* starts,
                    std::size_t count);

}  // namespace baton::datatype
