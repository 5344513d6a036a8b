// The position that the ranks of a file share.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "communicator/communicator.hpp"
#include "datatype/checked.hpp"
#include "file/transfer.hpp"

namespace baton::file {

// It starts at 0. Any thread may use it. Rank 0's must be the last in use, because it takes the position with it.
class SharedPointer {
 public:
  virtual ~SharedPointer() = default;

  Offset get() {
    return update([](Offset position) { return position; });
  }
  void set(Offset position) {
    update([=](Offset) { return position; });
  }
  // Returns where the bytes begin.
  Offset pass(std::size_t bytes) {
    return update([=](Offset position) { return datatype::checked_sum(position, bytes); });
  }

 private:
  // Replaces the position by a function of it, in one step, and returns the old one.
  virtual Offset update(const std::function<Offset(Offset)>& change) = 0;
};

// Collective. The position is a word of shared memory if the ranks have any, and otherwise a hidden file beside `path`.
std::unique_ptr<SharedPointer> make_shared_pointer(communicator::Communicator& ranks, const std::string& path);

}  // namespace baton::file
