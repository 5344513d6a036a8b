#include "transport/shm/block_pool.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "memory/copy.hpp"

namespace baton::transport::shm {

BlockPool::BlockPool(const Segment& segment, int self) : segment_(segment), self_(self), loans_(segment.members()) {
  for (std::size_t index = 0; index < classes_.size(); ++index) {  // so that sending never allocates
    classes_[index].out.reserve(kBlockClasses[index].count);
    classes_[index].back.reserve(kBlockClasses[index].count);
  }
}

Block BlockPool::lend(std::uint16_t size_class, Loans& loans) {
  const os::Hold hold(lock_);
  if (!within_share(size_class, loans)) return {};
  Class& blocks = classes_[size_class];
  Loan loan{&loans, 0, 1};
  if (blocks.back.empty()) {
    loan.index = first_use(size_class);
  } else {
    loan.index = blocks.back.back().index;
    loan.flag_when_back = blocks.back.back().flag_when_back ^ 1;
    blocks.back.pop_back();
  }
  const Block block{self_, size_class, loan.index};
  if (may_be_kept(block)) {
    loan.borrower = nullptr;  // it may be kept or passed on, which is no sign that this peer has stopped reading
  } else {
    ++loans[size_class];
  }
  blocks.out.push_back(loan);
  return block;
}

// Blocks go out in a scattered order. Were they neighbours, the processor of a reader of one would fetch the next
// while it is being written.
std::uint16_t BlockPool::first_use(std::uint16_t size_class) {
  constexpr std::uint32_t kGroup = 16;  // scattered only this widely, so that few pages are touched at first
  const std::uint32_t size = kBlockClasses[size_class].size;
  const std::uint32_t number = classes_[size_class].used++;
  const auto index = static_cast<std::uint16_t>(number / kGroup * kGroup + number * 7 % kGroup);
  if (size >= 16 << 10) madvise(data({self_, size_class, index}), size, MADV_POPULATE_WRITE);  // one fault for all
  return index;
}

void BlockPool::prefetch_next(std::uint16_t size_class, std::size_t size) {
  const os::Hold hold(lock_);
  const std::vector<Loan>& back = classes_[size_class].back;
  constexpr std::size_t kAhead = 3;
  if (back.size() < kAhead) return;
  const std::byte* next = data({self_, size_class, back[back.size() - kAhead].index});
  for (std::size_t at = 0; at < size; at += os::kCacheLine) memory::prefetch_for_writing(next + at);
}

bool BlockPool::can_lend(std::uint16_t size_class, const Loans& loans) {
  const os::Hold hold(lock_);
  return within_share(size_class, loans);
}

bool BlockPool::has_lent(std::uint16_t size_class, const Loans& loans) {
  const os::Hold hold(lock_);
  return loans[size_class] != 0;
}

bool BlockPool::within_share(std::uint16_t size_class, const Loans& loans) {
  const auto within = [&] {
    return loans[size_class] + classes_[size_class].out.size() < kBlockClasses[size_class].count;
  };
  if (within()) return true;
  collect(size_class);
  return within();
}

void BlockPool::collect(std::uint16_t size_class) {
  Class& blocks = classes_[size_class];
  const auto& flags = segment_.store(self_).returns[size_class];
  const std::size_t first_new = blocks.back.size();
  std::erase_if(blocks.out, [&](const Loan& loan) {
    if (flags[loan.index].load(std::memory_order_acquire) != loan.flag_when_back) return false;
    if (loan.borrower != nullptr) --(*loan.borrower)[size_class];
    blocks.back.push_back(loan);
    return true;
  });
  // Oldest first: its lines are the likeliest to have left the reader's cache.
  std::reverse(blocks.back.begin() + static_cast<std::ptrdiff_t>(first_new), blocks.back.end());
}

}  // namespace baton::transport::shm
