#include "datatype/signature.hpp"

#include "datatype/checked.hpp"
#include "os/release.hpp"

namespace baton::datatype {

Signature::Signature(Scalar scalar)
    : scalar_(scalar),
      size_(std::size_t{scalar.size} * scalar.numbers),
      external_size_(std::size_t{scalar.external_size} * scalar.numbers),
      elements_(1) {}

Signature::Signature(std::vector<Part> parts) : parts_(std::move(parts)) {
  for (const auto& [signature, count] : parts_) {
    size_ = checked_sum(size_, checked_product(count, signature->size_));
    external_size_ += count * signature->external_size_;
    elements_ += count * signature->elements_;
  }
}

Signature::~Signature() {
  for (Part& part : parts_) os::release_without_recursion(part.signature);
}

// Takes whole patterns, then whole parts of the next one, and goes down into the part where the amount runs out.
std::optional<std::size_t> Signature::convert(std::size_t amount, Measure from, Measure to) const {
  std::size_t result = 0;
  for (const Signature* pattern = this;;) {
    result = checked_sum(result, checked_product(amount / pattern->*from, pattern->*to));
    amount %= pattern->*from;
    if (amount == 0) return result;
    if (pattern->parts_.empty()) return std::nullopt;
    for (const auto& [signature, count] : pattern->parts_) {
      pattern = signature.get();
      if (amount < count * pattern->*from) break;
      amount -= count * pattern->*from;
      result = checked_sum(result, count * pattern->*to);
    }
  }
}

std::optional<std::size_t> Signature::elements_in(std::size_t bytes) const {
  return convert(bytes, &Signature::size_, &Signature::elements_);
}

std::size_t Signature::bytes_of(std::size_t elements) const {
  return *convert(elements, &Signature::elements_, &Signature::size_);
}

SignatureRef concatenate(const std::vector<Signature::Part>& parts) {
  std::vector<Signature::Part> joined;
  for (const auto& part : parts) {
    if (part.count == 0) continue;
    if (!joined.empty() && joined.back().signature.get() == part.signature.get()) {
      joined.back().count = checked_sum(joined.back().count, part.count);
    } else {
      joined.push_back(part);
    }
  }
  if (joined.empty()) return {};
  if (joined.size() == 1) return joined.front().signature;
  return os::make_ref<Signature>(std::move(joined));
}

}  // namespace baton::datatype
