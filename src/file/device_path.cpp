#include "file/device_path.hpp"

#include <fcntl.h>

#include <algorithm>

namespace baton::file {
namespace {

namespace dma = memory::dma;

constexpr int kDepth = 16;

std::shared_ptr<dma::File> share(int descriptor, const std::string& path) {
  os::Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_on_file(errno, "open", path);
  return std::make_shared<dma::File>(std::move(copy), path);
}

}  // namespace

DevicePath::DevicePath(int descriptor, const std::string& path)
    : file_(share(descriptor, path)), queue_(kDepth, dma::Completion::kPolling) {}

DevicePath::Started DevicePath::start(Direction direction, std::span<const Series> runs, std::byte* packed) {
  const bool writing = direction == Direction::kWrite;
  const Offset end = writing ? std::numeric_limits<Offset>::max() : file_->size();
  dma::Chain chain;
  std::size_t bytes = 0;
  for (const Series& series : runs) {
    for (std::size_t run = 0; run < series.count; ++run) {
      const Offset offset = series.first.displacement + static_cast<Offset>(run) * series.stride;
      const std::size_t length = std::min<std::size_t>(series.first.length, std::max<Offset>(end - offset, 0));
      const dma::End in_file{file_, static_cast<std::uint64_t>(offset)};
      const dma::End in_memory{nullptr, reinterpret_cast<std::uint64_t>(packed + bytes)};
      chain.add({writing ? in_file : in_memory, writing ? in_memory : in_file, length});
      bytes += length;
    }
  }
  const std::lock_guard lock(mutex_);
  return {queue_.submit(std::move(chain)), bytes};
}

bool DevicePath::finished(dma::Queue::Ticket ticket, const Arena& arena, Direction direction) {
  std::unique_lock lock(mutex_);
  const std::optional<dma::Report> report = queue_.test(ticket);
  lock.unlock();
  if (report && report->bursts != 0) note(arena, direction, report->route);
  return report.has_value();
}

void DevicePath::note(const Arena& arena, Direction direction, memory::device::Route route) {
  const std::string memory = arena.origin.name();
  const bool writing = direction == Direction::kWrite;
  memory::device::announce(writing ? memory : file_->drive(), writing ? file_->drive() : memory, route);
  const std::lock_guard lock(mutex_);
  last_route_ = route;
}

memory::device::Route DevicePath::last_route() const {
  const std::lock_guard lock(mutex_);
  return last_route_;
}

}  // namespace baton::file
