#include "file/stream.hpp"

#include <algorithm>

#include "datatype/external32.hpp"

namespace baton::file {
namespace {

using datatype::host_bytes;
using datatype::Signature;

std::size_t elements_of(const Signature& pattern) { return *pattern.elements_in(pattern.size()); }

// Calls visit(pattern, copies) for the whole patterns, at any depth, that make up `count` elements from `first` on.
template <class Visit>
void for_each_pattern(const Signature& signature, std::size_t first, std::size_t count, Visit& visit) {
  const std::size_t period = elements_of(signature);
  for (std::size_t skip = first % period; count != 0; skip = 0) {
    if (skip == 0 && count >= period) {
      visit(signature, count / period);
      count %= period;
      continue;
    }
    for (const auto& [inner, copies] : signature.parts()) {
      const std::size_t held = copies * elements_of(*inner);
      const std::size_t taken = skip < held ? std::min(count, held - skip) : 0;
      if (taken != 0) for_each_pattern(*inner, skip, taken, visit);
      skip -= std::min(skip, held);
      count -= taken;
      if (count == 0) return;
    }
  }
}

class External32 final : public Conversion {
 public:
  External32(const datatype::Buffer& buffer, datatype::SignatureRef native, datatype::SignatureRef stored)
      : Conversion(std::move(stored), *native->elements_in(buffer.bytes)),
        buffer_(buffer),
        native_(std::move(native)) {}

  void encode(std::size_t first, std::size_t count, std::byte* to) override {
    const std::span<std::byte> packed = room_for(first, count);
    datatype::pack(buffer_, native_->bytes_of(first), packed);
    convert(first, count, packed.data(), to, true);
  }

  void decode(std::size_t first, std::size_t count, std::byte* from) override {
    const std::span<std::byte> packed = room_for(first, count);
    convert(first, count, packed.data(), from, false);
    datatype::unpack(packed, buffer_, native_->bytes_of(first));
  }

 private:
  std::span<std::byte> room_for(std::size_t first, std::size_t count) {
    return scratch_.get(native_->bytes_of(first + count) - native_->bytes_of(first));
  }

  void convert(std::size_t first, std::size_t count, std::byte* packed, std::byte* stored, bool encoding) const {
    auto visit = [&](const Signature& pattern, std::size_t copies) {
      const datatype::Buffer here = host_bytes(packed, copies * pattern.size());
      const datatype::Buffer there = host_bytes(stored, pattern.external_size(here.bytes));
      encoding ? datatype::to_external32(here, pattern, there) : datatype::from_external32(there, pattern, here);
      packed += here.bytes;
      stored += there.bytes;
    };
    for_each_pattern(*native_, first, count, visit);
  }

  datatype::Buffer buffer_;
  datatype::SignatureRef native_;
  Scratch scratch_;
};

}  // namespace

std::size_t Conversion::elements_within(std::size_t bytes) const {
  while (!stored_->elements_in(bytes)) --bytes;  // back to where the element begins
  return *stored_->elements_in(bytes);
}

os::Ref<Conversion> external32_conversion(const datatype::Buffer& buffer, datatype::SignatureRef native,
                                          datatype::SignatureRef stored) {
  return os::make_ref<External32>(buffer, std::move(native), std::move(stored));
}

std::span<std::byte> Stream::take(std::size_t bytes, Scratch& scratch) {
  const std::size_t begin = given_;
  if (!conversion_) {
    const std::span<std::byte> piece = room(bytes, scratch);
    if (!direct()) datatype::pack(buffer_, begin, piece);
    return piece;
  }
  // An element that two pieces share is converted for each.
  given_ += bytes;
  const std::size_t first = conversion_->elements_within(begin);
  const std::size_t end = conversion_->elements_within(given_ - 1) + 1;
  const std::size_t start = conversion_->bytes_of(first);
  const std::span<std::byte> whole = scratch.get(conversion_->bytes_of(end) - start);
  conversion_->encode(first, end - first, whole.data());
  return whole.subspan(begin - start, bytes);
}

std::span<std::byte> Stream::room(std::size_t bytes, Scratch& scratch) {
  const std::size_t begin = std::exchange(given_, given_ + bytes);
  return direct() ? std::span(buffer_.base + begin, bytes) : scratch.get(bytes);
}

void Stream::put(std::span<std::byte> filled) {
  if (conversion_) {
    undecoded_.insert(undecoded_.end(), filled.begin(), filled.end());
    const std::size_t first = conversion_->elements_within(put_);
    const std::size_t end = conversion_->elements_within(put_ + filled.size());
    if (end != first) conversion_->decode(first, end - first, undecoded_.data());
    const auto used = static_cast<std::ptrdiff_t>(conversion_->bytes_of(end) - conversion_->bytes_of(first));
    undecoded_.erase(undecoded_.begin(), undecoded_.begin() + used);
  } else if (!direct()) {
    datatype::unpack(filled, buffer_, put_);
  }
  put_ += filled.size();
}

}  // namespace baton::file
