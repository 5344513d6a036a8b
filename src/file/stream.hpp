// The program's side of an access: its data as the bytes that the file holds, in host memory, a piece at a time.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "datatype/buffer.hpp"
#include "datatype/signature.hpp"
#include "memory/device/allocator.hpp"

namespace baton::file {

// Host memory that grows to the largest size asked of it. Growing loses its contents.
class Scratch {
 public:
  std::span<std::byte> get(std::size_t size) {
    if (size > size_) {
      data_.reset(new std::byte[size]);
      size_ = size;
    }
    return {data_.get(), size};
  }

 private:
  std::unique_ptr<std::byte[]> data_;
  std::size_t size_ = 0;
};

// Turns the elements of one buffer into a file's representation, and back.
class Conversion : public os::Counted {
 public:
  // `stored` gives the size of each element in the file.
  Conversion(datatype::SignatureRef stored, std::size_t elements) : stored_(std::move(stored)), elements_(elements) {}

  // What the first `elements` take in the file.
  [[nodiscard]] std::size_t bytes_of(std::size_t elements) const { return stored_->bytes_of(elements); }
  [[nodiscard]] std::size_t bytes() const { return bytes_of(elements_); }
  // The whole elements in the first `bytes` of that.
  [[nodiscard]] std::size_t elements_within(std::size_t bytes) const;

  virtual void encode(std::size_t first, std::size_t count, std::byte* to) = 0;
  virtual void decode(std::size_t first, std::size_t count, std::byte* from) = 0;

 private:
  datatype::SignatureRef stored_;
  std::size_t elements_;
};

// `native` is the signature of the buffer, which is not empty and whose layout must outlive the result.
os::Ref<Conversion> external32_conversion(const datatype::Buffer& buffer, datatype::SignatureRef native,
                                          datatype::SignatureRef stored);

// Used for writing or for reading, from start to end.
class Stream {
 public:
  // The conversion is null for data that is stored as it is.
  Stream(const datatype::Buffer& buffer, os::Ref<Conversion> conversion)
      : buffer_(buffer), layout_(buffer.layout), conversion_(std::move(conversion)) {}

  [[nodiscard]] std::size_t size() const { return conversion_ ? conversion_->bytes() : buffer_.bytes; }
  // Whether pieces are the program's own memory, and so cost nothing however large.
  [[nodiscard]] bool direct() const { return buffer_.plain() && !conversion_; }

  // The allocator's device memory that the buffer is in, if any.
  [[nodiscard]] std::shared_ptr<const memory::device::Arena> arena() const {
    return memory::device::foreign_arena_at(buffer_.base);
  }
  // Whether the program's memory, of whatever kind, holds the bytes just as the file does.
  [[nodiscard]] bool verbatim() const { return buffer_.contiguous() && !conversion_; }
  // For such a stream, in place of the three below: where its next bytes are, and that some have moved.
  [[nodiscard]] std::byte* next() const { return buffer_.base + given_; }
  void pass(std::size_t bytes) { put_ = given_ += bytes; }

  // The next bytes to write.
  std::span<std::byte> take(std::size_t bytes, Scratch& scratch);
  // Where to read the next bytes to.
  std::span<std::byte> room(std::size_t bytes, Scratch& scratch);
  // Hands over each room in turn. Only the last may be cut short.
  void put(std::span<std::byte> filled);
  [[nodiscard]] std::size_t bytes_put() const { return put_; }

 private:
  datatype::Buffer buffer_;
  datatype::LayoutRef layout_;
  os::Ref<Conversion> conversion_;
  std::size_t given_ = 0;  // by take() or room()
  std::size_t put_ = 0;
  std::vector<std::byte> undecoded_;  // between calls, the start of an element
};

}  // namespace baton::file
