// What the bytes of a packed stream mean: the numbers in it, in order. Layouts do not know, and messages do not care.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "os/counted.hpp"

namespace baton::datatype {

// One element: a number, or the two that make a complex one.
struct Scalar {
  enum class Encoding : std::uint8_t {
    kUnsigned,  // also characters, truth values and IEEE 754 numbers
    kSigned,
    kLongDouble,
  };

  Encoding encoding = Encoding::kUnsigned;
  std::uint8_t size = 1;           // of each number here
  std::uint8_t external_size = 1;  // of each number in external32
  std::uint8_t numbers = 1;
};

class Signature;
using SignatureRef = os::Ref<const Signature>;

// A pattern of elements that a stream repeats, so an array of anything has the signature of its item. Immutable.
class Signature : public os::Counted {
 public:
  // `count` whole patterns.
  struct Part {
    SignatureRef signature;
    std::size_t count = 0;
  };

  explicit Signature(Scalar scalar);
  // No part is empty. Use concatenate().
  explicit Signature(std::vector<Part> parts);
  ~Signature() override;

  // Bytes in one pattern.
  [[nodiscard]] std::size_t size() const { return size_; }
  // Empty for a pattern of one element, which scalar() describes.
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
  [[nodiscard]] Scalar scalar() const { return scalar_; }

  // The elements in the first `bytes` of a stream, or nothing if that ends within one.
  [[nodiscard]] std::optional<std::size_t> elements_in(std::size_t bytes) const;
  // The bytes that the first `elements` take. Throws on overflow.
  [[nodiscard]] std::size_t bytes_of(std::size_t elements) const;
  // What `bytes` of whole patterns take in external32.
  [[nodiscard]] std::size_t external_size(std::size_t bytes) const { return bytes / size_ * external_size_; }

 private:
  using Measure = std::size_t Signature::*;
  [[nodiscard]] std::optional<std::size_t> convert(std::size_t amount, Measure from, Measure to) const;

  Scalar scalar_;
  std::vector<Part> parts_;
  std::size_t size_ = 0;
  std::size_t external_size_ = 0;  // never more than size_
  std::size_t elements_ = 0;
};

// Null if every count is 0. A part with a count of 0 needs no signature.
SignatureRef concatenate(const std::vector<Signature::Part>& parts);

}  // namespace baton::datatype
