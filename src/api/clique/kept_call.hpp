#pragma once

#include <vector>

#include "collective/call.hpp"

namespace baton::clique {

// A copy of a Call that needs nothing of the original but its data, layouts, upcall and neighbourhood.
class KeptCall {
 public:
  explicit KeptCall(const collective::Call& call)
      : call_(call),
        in_(call.in.list().begin(), call.in.list().end()),
        out_(call.out.list().begin(), call.out.list().end()) {
    if (!in_.empty()) call_.in = collective::Blocks(in_);
    if (!out_.empty()) call_.out = collective::Blocks(out_);
    if (call.reduction == nullptr) return;
    reduction_ = *call.reduction;
    call_.reduction = &reduction_;
  }
  KeptCall(const KeptCall& other) : KeptCall(other.call_) {}
  KeptCall& operator=(const KeptCall&) = delete;
  ~KeptCall() = default;

  [[nodiscard]] const collective::Call& get() const { return call_; }

 private:
  collective::Call call_;
  std::vector<datatype::Buffer> in_;
  std::vector<datatype::Buffer> out_;
  collective::Reduction reduction_;
};

}  // namespace baton::clique
