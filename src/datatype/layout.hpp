#pragma once

#include <cstddef>

#include "os/counted.hpp"

namespace baton::datatype {

// Where the bytes of one item lie relative to its address, in the order in which they are sent. Immutable.
class Layout : public os::Counted {
 public:
  // Bytes of data in one item.
  [[nodiscard]] std::size_t size() const { return size_; }
  // Distance from one item of an array to the next.
  [[nodiscard]] std::ptrdiff_t extent() const { return extent_; }

 private:
  std::size_t size_ = 0;
  std::ptrdiff_t extent_ = 0;
};

}  // namespace baton::datatype
