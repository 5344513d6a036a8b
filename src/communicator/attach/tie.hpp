#pragma once

#include <functional>
#include <memory>

#include "os/counted.hpp"
#include "os/descriptor.hpp"

namespace baton::communicator {

// Makes two connected jobs fail together, so that neither waits for ever on the other. One process of each holds an
// end of a socket, and a thread that ends its job if the other end closes without a goodbye. Either end's goodbye
// undoes the tie.
class Tie final : public os::Counted {
 public:
  // `await_status` gives the exit status with which to end this job.
  explicit Tie(os::Descriptor socket, std::function<int()> await_status = {});
  ~Tie() override;

  // Undoes every tie of this process.
  static void undo_all();

  struct End;

 private:
  std::shared_ptr<End> end_;
};

}  // namespace baton::communicator
