#include "memory/dma/chain.hpp"

#include "os/error.hpp"

namespace baton::memory::dma {
namespace {

using device::Route;

constexpr Route kByProcessor{true, "the processor copies it"};
constexpr Route kByCopyEngine{true, "CUDA copies it"};
constexpr Route kPageable{false, "CUDA copies other memory through a buffer of its own: allocate it as 'pinned'"};
constexpr Route kBetweenGpus{false, "CUDA copies through main memory unless the program has turned on peer access"};

// From the first byte of an end to just past its last.
std::size_t span_of(const End& end, const Descriptor& descriptor, std::size_t position) {
  std::size_t span = 0;
  std::int64_t last = 0;
  if (__builtin_mul_overflow(descriptor.rows - 1, end.stride, &span) ||
      __builtin_add_overflow(span, descriptor.width, &span) || __builtin_add_overflow(end.at, span, &last)) {
    fail(Cause::kArgument, "descriptor {} goes past the largest {}", position, end.file ? "offset" : "address");
  }
  if (!end.file && end.at == 0) fail(Cause::kBuffer, "descriptor {} has a null address", position);
  return span;
}

Site site_of(const End& end, std::size_t span, const Site* likely) {
  if (end.file) return {};
  return likely != nullptr && likely->holds(end.address(), span) ? *likely : Site::of(end.address(), span);
}

// CUDA takes no copy that spans two allocations, even if they touch.
bool is_same(const Site& one, const Site& other) { return one.extent.data() == other.extent.data(); }

Route route_in_memory(const Leg& leg) {
  const cuda::Context* to = leg.to_site.gpu;
  const cuda::Context* from = leg.from_site.gpu;
  if (to == nullptr && from == nullptr) return kByProcessor;
  if (to != nullptr && from != nullptr) return to == from ? kByCopyEngine : kBetweenGpus;
  return leg.to_site.pinned || leg.from_site.pinned ? kByCopyEngine : kPageable;
}

}  // namespace

void Chain::add(const Descriptor& descriptor) {
  const std::size_t position = added_++;
  if (descriptor.width == 0 || descriptor.rows == 0) return;
  if (descriptor.to.file && descriptor.from.file) {
    fail(Cause::kArgument, "descriptor {} is from a file to a file: read into memory, then write from there", position);
  }
  if (descriptor.rows > 1 && descriptor.to.stride < descriptor.width) {
    fail(Cause::kArgument, "descriptor {} writes rows of {} bytes at a stride of {}, so they overlap", position,
         descriptor.width, descriptor.to.stride);
  }
  const std::size_t to_span = span_of(descriptor.to, descriptor, position);
  const std::size_t from_span = span_of(descriptor.from, descriptor, position);

  const Leg* last = legs_.empty() ? nullptr : &legs_.back();
  Leg leg{descriptor,
          site_of(descriptor.to, to_span, last != nullptr ? &last->to_site : nullptr),
          site_of(descriptor.from, from_span, last != nullptr ? &last->from_site : nullptr),
          {}};
  if (leg.to.stride == leg.width && leg.from.stride == leg.width) leg.width *= std::exchange(leg.rows, 1);
  if (leg.file() == nullptr && leg.rows == 1 && leg.to.at < leg.from.at + leg.width &&
      leg.from.at < leg.to.at + leg.width) {
    fail(Cause::kArgument, "descriptor {} copies {} bytes onto themselves", position, leg.width);
  }

  const bool alike = last != nullptr && last->to.file == leg.to.file && last->from.file == leg.from.file &&
                     is_same(last->to_site, leg.to_site) && is_same(last->from_site, leg.from_site);
  if (alike && merge(leg)) return;
  if (alike) {
    leg.route = last->route;
  } else {
    leg.route = leg.file() != nullptr ? leg.file()->route(leg.site(), leg.direction()) : route_in_memory(leg);
  }
  legs_.push_back(std::move(leg));
}

// Pieces that follow on at both ends become one run, and pieces at even steps become rows.
bool Chain::merge(const Leg& next) {
  Leg& last = legs_.back();
  if (next.rows != 1 || next.to.at < last.to.at + last.width || next.from.at < last.from.at) return false;
  const std::size_t to_step = next.to.at - last.to.at;
  const std::size_t from_step = next.from.at - last.from.at;
  if (last.rows == 1 && to_step == last.width && from_step == last.width) {
    last.width += next.width;
    return true;
  }
  if (next.width != last.width) return false;
  if (last.rows == 1) {
    last.to.stride = to_step;
    last.from.stride = from_step;
  }
  if (to_step != last.rows * last.to.stride || from_step != last.rows * last.from.stride) return false;
  ++last.rows;
  return true;
}

Chain::Rest Chain::rest() const {
  const std::size_t row = passed_ / leg().width;
  const std::size_t byte = passed_ % leg().width;
  return {leg().to.at + row * leg().to.stride + byte, leg().from.at + row * leg().from.stride + byte,
          leg().width - byte, byte == 0 ? leg().rows - row : 1};
}

void Chain::advance(std::size_t bytes) {
  passed_ += bytes;
  if (passed_ < leg().width * leg().rows) return;
  ++leg_;
  passed_ = 0;
}

}  // namespace baton::memory::dma
