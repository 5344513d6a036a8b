#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "api/clique/warden.hpp"
#include "communicator/communicator.hpp"
#include "message/progress.hpp"
#include "message/request.hpp"

namespace baton::clique {

// The sends and receives of one rank of a group.
class Transfers {
 public:
  Transfers(std::shared_ptr<Warden> warden, const communicator::Communicator& communicator);
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  void run(const collective::Name& name, std::span<const Transfer> transfers, os::Nanoseconds timeout);

  struct Started {
    os::Ref<Work> work;
    bool needs_progress = false;
  };
  // The timeout is for each wait.
  Started start(const collective::Name& name, const Transfer& transfer, os::Nanoseconds timeout);
  // A round of progress in the background. Step::kFinished if no started transfer needs more.
  message::Step advance() noexcept;
  // Once no other thread starts or advances any: cancels the receives that no message has reached. Returns whether
  // every transfer is then over.
  bool wind_up() noexcept;

 private:
  class Flight;

  // Returns whether any is left.
  bool forget_finished();
  void check(const collective::Name& name, const Transfer& transfer) const;
  message::Request* post(const Transfer& transfer) const;

  std::shared_ptr<Warden> warden_;
  const communicator::Communicator& communicator_;

  std::mutex mutex_;
  std::vector<os::Ref<Flight>> flights_;
};

}  // namespace baton::clique
