// What a program asks of a DMA queue, and how that is checked, merged and cut up.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "memory/dma/file.hpp"

namespace baton::memory::dma {

struct End {
  std::shared_ptr<File> file;  // null for memory
  std::uint64_t at = 0;        // an offset in the file, or an address
  std::size_t stride = 0;      // from the start of a row to that of the next

  [[nodiscard]] std::byte* address() const { return reinterpret_cast<std::byte*>(at); }
};

// Rows of `width` bytes. At most one end is a file.
struct Descriptor {
  End to;
  End from;
  std::size_t width = 0;
  std::size_t rows = 1;
};

// Descriptors that continue each other, as one. It is not empty, and has several rows only if there are gaps.
struct Leg : Descriptor {
  [[nodiscard]] File* file() const { return to.file ? to.file.get() : from.file.get(); }
  // These are for a leg with a file.
  [[nodiscard]] Direction direction() const { return to.file ? Direction::kWrite : Direction::kRead; }
  [[nodiscard]] const End& file_end() const { return to.file ? to : from; }
  [[nodiscard]] const End& memory_end() const { return to.file ? from : to; }
  [[nodiscard]] const Site& site() const { return to.file ? from_site : to_site; }

  Site to_site;
  Site from_site;
  device::Route route;
};

// Makes the legs of a chain.
class Chain {
 public:
  // Throws an Error that names the descriptor by its position, if it is bad. May prove a route.
  void add(const Descriptor& descriptor);

  [[nodiscard]] bool done() const { return leg_ == legs_.size(); }
  [[nodiscard]] const Leg& leg() const { return legs_[leg_]; }
  // What is left of the current leg, once nothing more will be added: the rest of a row that has been begun, or else
  // whole rows.
  struct Rest {
    std::uint64_t to;
    std::uint64_t from;
    std::size_t width;
    std::size_t rows;
  };
  [[nodiscard]] Rest rest() const;
  // Passes over part of the current row, or over whole rows.
  void advance(std::size_t bytes);
  void skip_rest() { leg_ = legs_.size(); }

 private:
  bool merge(const Leg& next);

  std::vector<Leg> legs_;
  std::size_t added_ = 0;
  std::size_t leg_ = 0;
  std::size_t passed_ = 0;  // bytes of that leg
};

}  // namespace baton::memory::dma
