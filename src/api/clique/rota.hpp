#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "api/clique/clique.hpp"
#include "bootstrap/job.hpp"
#include "message/progress.hpp"

namespace baton::clique {

// Runs a group's collectives one at a time, in order. Whoever waits for one runs it, and those before it; a thread of
// the rota's runs those that nobody waits for. For a while after each it looks for more between naps, so that starting
// a short operation and waiting for it at once costs no system call and no context switch.
class Rota : public std::enable_shared_from_this<Rota> {
 public:
  enum class Urgency : bool { kWithinANap, kAtOnce };

  // The thread also does rounds of `chores`, from expect_chores() until one returns Step::kFinished.
  Rota(const bootstrap::Job& job, std::function<message::Step()> chores) : job_(job), chores_(std::move(chores)) {}

  // Runs it on this thread.
  template <class Task>
  void run(Task&& task) {
    const Turn turn(*this);
    task();
  }
  os::Ref<Work> start(std::function<void()> task, Urgency urgency);
  void expect_chores();
  // Finishes what was started, and ends the thread.
  void close();

 private:
  class Item;
  using Lock = std::unique_lock<std::mutex>;

  class Turn {
   public:
    explicit Turn(Rota& rota);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Rota& rota_;
  };

  [[nodiscard]] bool can_run_next() const;
  void run_next(Lock& lock);
  void end_turn();
  void engage(Urgency urgency);
  void serve();

  const bootstrap::Job& job_;  // valid until close()
  std::function<message::Step()> chores_;

  std::mutex mutex_;  // for the rest, and for each Item
  std::condition_variable turn_ended_;
  std::condition_variable wanted_;
  std::deque<os::Ref<Item>> queue_;
  bool busy_ = false;        // some thread has the turn
  bool has_chores_ = false;  // or has had new ones since the thread last did a round
  bool engaged_ = false;     // since the thread last looked
  bool parked_ = false;
  bool closing_ = false;
  std::thread thread_;
};

// A task, or with none the place of a thread that waits to run its own.
class Rota::Item final : public Work {
 public:
  Item(std::shared_ptr<Rota> rota, std::function<void()> task, Urgency urgency)
      : rota_(std::move(rota)), task_(std::move(task)), urgency_(urgency) {}

  bool test() override;
  bool wait(os::Nanoseconds limit) override;

 private:
  friend class Rota;
  [[nodiscard]] bool outcome() const;

  std::shared_ptr<Rota> rota_;
  std::function<void()> task_;
  Urgency urgency_;
  bool done_ = false;
  std::exception_ptr failure_;
};

}  // namespace baton::clique
