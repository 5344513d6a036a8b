// How Python describes an operation: as 64-bit words in one string, which ctypes passes faster than it does a list of
// arguments. python/baton/_groups.py writes them.
#pragma once

#include <cstdint>
#include <vector>

#include "api/clique/clique.hpp"

namespace baton::torch {

struct Extent {
  std::uint64_t address;
  std::uint64_t bytes;
};

// The extents of the input follow it, and then those of the output. Where the pattern has a block for each rank, a
// single extent is cut into equal blocks.
struct CollectiveOrder {
  std::int64_t pattern;
  std::int64_t root;
  std::int64_t op;  // negative if nothing is reduced
  std::int64_t element;
  std::int64_t varying;
  std::int64_t inputs;
  std::int64_t outputs;
};

struct TransferOrder {
  std::int64_t receives;
  std::int64_t peer;
  std::int64_t tag;
  Extent extent;
};

// The Call that an order stands for, and what that points to.
class OrderedCall {
 public:
  OrderedCall(const CollectiveOrder& order, const clique::Clique& group, memory::Kind kind);
  OrderedCall(const OrderedCall&) = delete;
  OrderedCall& operator=(const OrderedCall&) = delete;
  ~OrderedCall() = default;

  [[nodiscard]] const collective::Call& get() const { return call_; }

 private:
  collective::Call call_;
  std::vector<datatype::Buffer> in_;
  std::vector<datatype::Buffer> out_;
  collective::Reduction reduction_;
};

clique::Transfer transfer_of(const TransferOrder& order, memory::Kind kind);
const collective::Name& name_of(const clique::Transfer& transfer);

}  // namespace baton::torch
