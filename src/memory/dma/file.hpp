#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "memory/device/route.hpp"
#include "memory/dma/cufile.hpp"
#include "memory/dma/site.hpp"

namespace baton::memory::dma {

// A file or a block device as an end of DMA, with its routes to each memory. Any thread may use it.
class File {
 public:
  // `flags` are those of open(2).
  static std::shared_ptr<File> open(const std::string& path, int flags);
  // `path` is for messages.
  File(os::Descriptor descriptor, std::string path);

  // Proved by the first call for each memory and direction, and kept while this lives. A direct route takes the whole
  // pages of a transfer, and what is left is staged.
  device::Route route(const Site& site, Direction direction);

  [[nodiscard]] const std::string& path() const { return path_; }
  // Such as "nvme0n1p2", or "a file" if it is on no single block device.
  [[nodiscard]] const std::string& drive() const { return drive_; }
  [[nodiscard]] bool is_block_device() const { return is_block_device_; }
  // The drive's folder in sysfs.
  [[nodiscard]] const std::string& folder() const { return folder_; }
  // What addresses, offsets and sizes must be multiples of on a direct route.
  [[nodiscard]] std::size_t unit() const { return unit_; }

  [[nodiscard]] int cached() const { return cached_.get(); }
  // With O_DIRECT; -1 if the file system has none.
  [[nodiscard]] int uncached() const { return uncached_.get(); }
  // Once a route to a GPU has been found to be direct.
  [[nodiscard]] const CuFile& cufile() const { return *cufile_; }

  [[nodiscard]] Offset size() const;
  void sync() const;
  void require(Direction direction) const;

 private:
  [[nodiscard]] std::optional<device::Route> objection_to(const Site& site) const;

  std::string path_;
  os::Descriptor cached_;
  os::Descriptor uncached_;
  int access_ = 0;
  bool is_block_device_ = false;
  std::size_t unit_ = device::page_size();
  std::string folder_;
  std::string drive_ = "a file";

  std::mutex mutex_;
  std::optional<CuFile> cufile_;
  std::map<std::tuple<std::string, cuda::Context*, Direction>, device::Route> routes_;  // by the site's name
};

}  // namespace baton::memory::dma
