// Blocks carry the payloads that do not fit in a slot. A packet hands its block to the reader.
//
// The dearest thing a core can do is to write lines that another core holds. So a reader keeps the block that it last
// read of each size, whose lines it now holds, and its own next packet of that size goes out in it. In an exchange
// the same blocks travel back and forth; in a one-way stream they return to their home.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "os/lock.hpp"
#include "transport/shm/segment.hpp"

namespace baton::transport::shm {

struct Block {
  std::int32_t home = -1;  // the member whose Store it is in
  std::uint16_t size_class = 0;
  std::uint16_t index = 0;

  explicit operator bool() const { return home >= 0; }
};

// How many of this member's blocks of each class one peer has been sent and is not known to have returned, in all
// its lanes.
using Loans = std::array<std::uint32_t, kBlockClasses.size()>;

class BlockPool {
 public:
  BlockPool(const Segment& segment, int self);

  static std::uint16_t class_for(std::size_t size) {
    std::uint16_t size_class = 0;
    while (kBlockClasses[size_class].size < size) ++size_class;
    return size_class;
  }

  [[nodiscard]] std::byte* data(Block block) const {
    return segment_.store(block.home).blocks.data() + kBlockClassStart[block.size_class] +
           std::size_t{block.index} * kBlockClasses[block.size_class].size;
  }

  // The block last read, if it is still here.
  Block take_warm(std::uint16_t size_class) {
    const os::Hold hold(lock_);
    return std::exchange(classes_[size_class].warm, Block{});
  }

  Loans& loans_of(int member) { return loans_[member]; }
  // One of this member's own, or none. A peer gets one only while it holds fewer than remain, so peers that have
  // stopped reading cannot starve the others.
  Block lend(std::uint16_t size_class, Loans& loans);
  // Takes the lines of a block that lend() will soon give back from whoever read it last.
  void prefetch_next(std::uint16_t size_class, std::size_t size);
  bool can_lend(std::uint16_t size_class, const Loans& loans);
  bool has_lent(std::uint16_t size_class, const Loans& loans);

  // Only a few, because a reader that never sends keeps its block for ever.
  static bool may_be_kept(Block block) { return block.index < kBlockClasses[block.size_class].count / 8; }

  // Call when done with a block, whoever's it is.
  void finish(Block block) {
    if (may_be_kept(block)) {
      const os::Hold hold(lock_);
      std::swap(block, classes_[block.size_class].warm);
      if (!block) return;
    }
    auto& flag = segment_.store(block.home).returns[block.size_class][block.index];
    flag.store(flag.load(std::memory_order_relaxed) ^ 1, std::memory_order_release);  // pairs with collect()
  }

 private:
  struct Loan {
    Loans* borrower;
    std::uint16_t index;
    std::uint8_t flag_when_back;
  };
  struct Class {
    Block warm;
    std::uint32_t used = 0;  // how many have ever been lent
    std::vector<Loan> out;
    std::vector<Loan> back;
  };

  std::uint16_t first_use(std::uint16_t size_class);
  bool within_share(std::uint16_t size_class, const Loans& loans);
  void collect(std::uint16_t size_class);

  const Segment& segment_;
  int self_;
  os::Lock lock_;
  std::array<Class, kBlockClasses.size()> classes_;
  std::vector<Loans> loans_;  // by member
};

}  // namespace baton::transport::shm
