#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "api/clique/clique.hpp"
#include "bootstrap/guardian.hpp"
#include "trace/participant.hpp"

namespace baton::clique {

class Member;

// Owns the engine of one rank of a group, lets threads into it while the group is well, and gets them out when it
// fails.
//
// A wait that throws leaves its requests behind. That is safe because it throws only once every thread has stopped
// making progress and the engine has withdrawn from its peers, and because no thread is let in again.
class Warden final : public bootstrap::Guardian {
 public:
  // For a step of leaving, which needs a peer at most to acknowledge something.
  static constexpr os::Nanoseconds kLongestFarewell = 10 * os::kSecond;

  Warden(const Id& id, int rank, int size, const Options& options);
  ~Warden() override;

  // Only the steps of a visit may make it do anything.
  [[nodiscard]] message::Engine& engine() const { return *engine_; }
  [[nodiscard]] trace::Participant* participant() const { return participant_; }
  [[nodiscard]] bool is_in_forked_child() const;

  // Runs `steps` as a call of that name, or with null as work in the background. If they throw, the group fails.
  template <class Steps>
  void visit(const collective::Name* name, os::Nanoseconds timeout, Steps&& steps) {
    Visit visit(*this, name, timeout);
    try {
      if (!failed_) return steps();
    } catch (const std::exception& error) {
      blame(error);
    }
    throw_fault(visit);
  }

  // What the other ranks may still count on this one for: calls that have been made, and have not finished.
  void count_duties(int change) { duties_.fetch_add(change, std::memory_order_relaxed); }
  [[nodiscard]] bool has_failed() const { return failed_; }
  std::optional<Error> failure();
  void fail(const Error& error);
  void abort();

  // The rank leaves when the last of its groups has.
  void add_group() { ++groups_; }
  void remove_group() noexcept;
  // Tells the others that this rank has left, unless it has duties.
  void leave_if_idle() noexcept;

  void attend(const std::function<bootstrap::WaitReport()>& describe_wait) override;
  [[nodiscard]] std::string_view current_call() const override;
  void report_loss(const std::string& reason) override;

 private:
  class Visit {
   public:
    Visit(Warden& warden, const collective::Name* name, os::Nanoseconds timeout);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

   private:
    friend class Warden;
    void step_out();

    Warden& warden_;
    trace::Acting acting_;
    const collective::Name* name_;
    os::Nanoseconds timeout_;
    os::Nanoseconds began_ = os::now();
    os::Nanoseconds reviewed_at_ = began_;
    int missed_ = -1;  // a rank that had left, and was waited for at the last review
    bool inside_ = true;
  };
  struct Household;

  void join(const Id& id, int rank, int size, const Options& options);
  void hear_news(bool waiting);
  void review(Visit& visit, const bootstrap::WaitReport& wait);
  [[nodiscard]] bool has_left(int rank) const;
  bool record_fault(const Error& error);
  void blame(const std::exception& error);
  void halt();
  [[noreturn]] void throw_fault(Visit& visit);

  static thread_local Visit* current_visit;

  int rank_;
  unsigned generation_ = 0;
  std::shared_ptr<Household> household_;
  std::shared_ptr<Member> member_;
  std::shared_ptr<bootstrap::Bulletin> bulletin_;
  trace::Participant* participant_ = nullptr;

  std::atomic<int> groups_{0};
  std::atomic<int> duties_{0};
  std::atomic<int> visitors_{0};
  std::atomic<os::Nanoseconds> heard_at_{0};
  std::once_flag withdrawn_;
  std::atomic<bool> failed_{false};  // set after fault_, which then never changes
  std::mutex mutex_;                 // for setting fault_ and engine_
  std::optional<Error> fault_;
  std::unique_ptr<message::Engine> engine_;
};

}  // namespace baton::clique
