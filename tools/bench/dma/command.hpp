// baton bench dma: throughput by route, size and depth, with and without threads that write main memory.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace baton::bench::dma {

struct Options {
  std::vector<std::string> parts{"storage", "copies", "chains"};
  std::vector<std::string> memories;  // if empty: main, and p2pmem if there is any
  std::vector<std::size_t> sizes{4 << 10, 64 << 10, 1 << 20};
  std::vector<int> depths{1, 16};
  int writers = -1;  // one for each core but the queue's
  double seconds = 0.3;
  bool polling = false;

  std::string folder = ".";
  std::string device;
  std::string overwrite;  // `device` again, if it may be written
  std::size_t span = 256 << 20;
};

void run(const Options& options);

}  // namespace baton::bench::dma
