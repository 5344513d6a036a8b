#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace baton::transport::ofi {

// What the kernel says about an InfiniBand or RoCE device. Its counts cover every process that uses the device.
class Adapter {
 public:
  // `folder` is like /sys/class/infiniband/mlx5_0. Nothing if that is no such device: iWARP retransmits by TCP's rules.
  static std::optional<Adapter> at(const std::string& folder);

  // Of its slowest port that is up.
  [[nodiscard]] double bytes_per_second() const { return bytes_per_second_; }
  // Whether its driver counts packets, and the sender's timeouts.
  [[nodiscard]] bool shows_loss() const { return counts_timeouts_ && !packets_.empty(); }

  struct Counts {
    std::uint64_t losses = 0;
    std::uint64_t packets = 0;  // sent
  };
  // Since the last call. It may take a millisecond.
  Counts read();

 private:
  struct Counter {
    std::uint64_t growth();

    std::string path;
    std::uint64_t last = 0;
  };

  void add_port(const std::string& folder);

  double bytes_per_second_ = 0;
  bool counts_timeouts_ = false;
  std::vector<Counter> losses_;
  std::vector<Counter> packets_;
};

}  // namespace baton::transport::ofi
