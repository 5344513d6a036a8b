#include "memory/dma/burst.hpp"

#include <algorithm>
#include <climits>
#include <limits>

#include "memory/copy.hpp"
#include "os/storage_error.hpp"

namespace baton::memory::dma {
namespace {

// Longer ones gain nothing, and leave fewer to run side by side.
constexpr std::size_t kLongest = 1 << 20;

constexpr device::Route kCrooked{false, "an address, offset or size is not a multiple of the page size"};

std::byte* pointer_to(std::uint64_t address) { return reinterpret_cast<std::byte*>(address); }
std::span<std::byte> bytes_of(const iovec& place) { return {static_cast<std::byte*>(place.iov_base), place.iov_len}; }

// The next bytes of a file's leg that all take the same route.
struct Piece {
  explicit Piece(const Chain& chain) : route(chain.leg().route) {
    const Chain::Rest rest = chain.rest();
    const bool writing = chain.leg().direction() == Direction::kWrite;
    offset = writing ? rest.to : rest.from;
    address = writing ? rest.from : rest.to;
    size = rest.width;
    if (!route.direct) return;
    const std::size_t unit = chain.leg().file()->unit();
    const std::size_t head = -offset % unit;
    const bool has_whole_unit = (address + head) % device::page_size() == 0 && size >= head + unit;
    if (has_whole_unit) size = head != 0 ? head : size - size % unit;
    if (!has_whole_unit || head != 0) route = kCrooked;
  }

  device::Route route;
  std::uint64_t offset;
  std::uint64_t address;
  std::size_t size;
};

}  // namespace

void Burst::cut(Chain& chain) {
  leg_ = &chain.leg();
  route_ = leg_->route;
  failure_ = nullptr;
  moved = error = 0;
  if (leg_->file() != nullptr) return cut_file(chain);
  engine_ = gpu() != nullptr ? Engine::kCuda : Engine::kProcessor;
  cut_rows(chain, engine_ == Engine::kCuda ? std::numeric_limits<std::size_t>::max() : kLongest);
}

void Burst::cut_rows(Chain& chain, std::size_t most) {
  rows_ = chain.rest();
  rows_.rows = std::clamp<std::size_t>(most / rows_.width, 1, rows_.rows);
  rows_.width = std::min(rows_.width, most);
  bytes_ = rows_.width * rows_.rows;
  chain.advance(bytes_);
}

// Whatever is adjacent in the file is gathered, wherever it lies in one memory.
void Burst::cut_file(Chain& chain) {
  const Piece first(chain);
  route_ = first.route;
  direction = leg_->direction();
  offset = static_cast<Offset>(first.offset);
  engine_ = route_.direct && gpu() != nullptr ? Engine::kCuFile : Engine::kKernel;
  const std::size_t most = bounces() ? kMostStaged : kLongest;
  const std::size_t most_places = engine_ == Engine::kCuFile ? 1 : IOV_MAX;

  places_.clear();
  for (bytes_ = 0; !chain.done() && bytes_ < most && places_.size() < most_places;) {
    const Leg& leg = chain.leg();
    if (leg.to.file != leg_->to.file || leg.from.file != leg_->from.file || leg.site().gpu != leg_->site().gpu ||
        leg.site().arena != leg_->site().arena) {
      break;
    }
    const Piece piece(chain);
    if (piece.offset != first.offset + bytes_ || piece.route.why != route_.why) break;
    const std::size_t size = std::min(piece.size, most - bytes_);
    places_.push_back({pointer_to(piece.address), size});
    bytes_ += size;
    chain.advance(size);
  }
}

void Burst::prepare(device::Block bounce) {
  const File& file = *leg_->file();
  bounce_ = std::move(bounce);
  const bool whole_units = (offset | bytes_) % file.unit() == 0;
  cached = !route_.direct && !(bounce_ && whole_units && file.uncached() >= 0);
  descriptor = cached ? file.cached() : file.uncached();
  memory = bounce_ ? std::span(bounce_.get(), bytes_) : bytes_of(places_[0]);
  pieces = !bounce_ && places_.size() > 1 ? std::span(places_) : std::span<iovec>();
  if (!bounce_ || direction == Direction::kRead) return;
  std::byte* next = bounce_.get();
  for (const iovec& place : places_) {
    leg_->site().load(bytes_of(place).data(), {next, place.iov_len});
    next += place.iov_len;
  }
}

void Burst::enqueue_copy(cuda::StreamHandle stream) const {
  const cuda::Copy2d all{{.address = pointer_to(rows_.from), .pitch = leg_->from.stride},
                         {.address = pointer_to(rows_.to), .pitch = leg_->to.stride},
                         rows_.width,
                         rows_.rows};
  // The driver refuses some pitches, and says so at once.
  if (rows_.rows > 1 && cuda::driver().copy_2d(&all, stream) == cuda::Result::kSuccess) return;
  for (std::size_t row = 0; row < rows_.rows; ++row) {
    cuda::check(cuda::driver().copy(pointer_to(rows_.to + row * leg_->to.stride),
                                    pointer_to(rows_.from + row * leg_->from.stride), rows_.width, stream),
                "copying device memory");
  }
}

void Burst::launch(Mover* sleeper) {
  const cuda::Current current(*gpu());
  cuda::StreamHandle stream = gpu()->background();
  sleeper_ = sleeper;
  signalled_ = false;
  const auto signal = [](void* self) {
    static_cast<Burst*>(self)->signalled_ = true;
    static_cast<Burst*>(self)->sleeper_->wake();
  };
  try {
    enqueue_copy(stream);
    if (sleeper != nullptr) cuda::check(cuda::driver().call_host(stream, signal, this), "asking CUDA for a signal");
    event_ = {*gpu(), stream};
  } catch (const Error&) {
    cuda::driver().synchronize_stream(stream);  // part of it may be under way
    throw;
  }
}

bool Burst::landed() {
  try {
    if (signalled_) event_.wait();
    if (!event_.reached()) return false;
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  event_ = {};
  return true;
}

void Burst::run() noexcept {
  if (engine_ == Engine::kKernel) return Io::run();
  if (engine_ == Engine::kProcessor) {
    for (std::size_t row = 0; row < rows_.rows; ++row) {
      baton::memory::copy(pointer_to(rows_.to + row * leg_->to.stride),
                          pointer_to(rows_.from + row * leg_->from.stride), rows_.width);
    }
    return;
  }
  memory = bytes_of(places_[0]);
  pieces = {};
  try {
    const CuFile& file = leg_->file()->cufile();
    while (!note(file.move(*gpu(), direction, offset + static_cast<Offset>(moved), memory.subspan(moved)))) continue;
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

void Burst::finish() {
  if (failure_) std::rethrow_exception(failure_);
  const File* file = leg_->file();
  if (file == nullptr) return;
  if (error != 0) {
    const char* verb = direction == Direction::kRead ? "read" : "write";
    fail_on_file(error, fmt::format("{} at byte {} of", verb, offset + moved), file->path());
  }
  if (moved < bytes_) {
    fail(Cause::kTruncated, "cannot read up to byte {} of \"{}\", which has {}", offset + bytes_, file->path(),
         file->size());
  }
  if (!bounce_ || direction == Direction::kWrite) return;
  const std::byte* next = bounce_.get();
  for (const iovec& place : places_) {
    leg_->site().store({next, place.iov_len}, bytes_of(place).data());
    next += place.iov_len;
  }
}

}  // namespace baton::memory::dma
