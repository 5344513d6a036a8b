// Each way of accessing a file is written once, as a coroutine. A blocking call resumes it until it ends; a nonblocking
// call leaves that to the engine's progress.
#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <utility>

namespace baton::file {

// A coroutine that runs at once, as far as it can. Awaiting it throws what it threw.
class [[nodiscard]] Routine {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name
    struct Return : std::suspend_always {
      std::coroutine_handle<> caller;
      [[nodiscard]] std::coroutine_handle<> await_suspend(std::coroutine_handle<> /*self*/) const noexcept {
        return caller;
      }
    };

    Routine get_return_object() { return Routine(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    Return final_suspend() noexcept { return {{}, caller}; }
    void return_void() {}
    void unhandled_exception() { failure = std::current_exception(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr failure;
  };

  Routine(Routine&& other) noexcept : self_(std::exchange(other.self_, nullptr)) {}
  ~Routine() {
    if (self_) self_.destroy();
  }

  [[nodiscard]] bool done() const { return self_.done(); }
  [[nodiscard]] const std::exception_ptr& failure() const { return self_.promise().failure; }
  void check() const {
    if (failure()) std::rethrow_exception(failure());
  }

  [[nodiscard]] bool await_ready() const { return done(); }
  void await_suspend(std::coroutine_handle<> caller) { self_.promise().caller = caller; }
  void await_resume() const { check(); }

 private:
  explicit Routine(std::coroutine_handle<promise_type> self) : self_(self) {}

  std::coroutine_handle<promise_type> self_;
};

// Where a routine, and those that await it, have stopped.
class Pause {
 public:
  enum class For : std::uint8_t {
    kPeers,    // the engine is woken when the wait may be over
    kStorage,  // nobody is
  };

  // Awaits a condition, which is not asked again once it has held. What it throws, the awaiting routine gets.
  Routine until(For what, std::function<bool()> condition) {
    what_ = what;
    condition_ = std::move(condition);
    failure_ = nullptr;
    if (!over()) co_await Stop{{}, *this};
    if (failure_) std::rethrow_exception(failure_);
  }

  [[nodiscard]] For what() const { return what_; }
  bool over() {
    try {
      return condition_();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
      return true;
    }
  }
  void resume() const { stopped_.resume(); }

 private:
  struct Stop : std::suspend_always {
    Pause& pause;
    void await_suspend(std::coroutine_handle<> routine) const { pause.stopped_ = routine; }
  };

  For what_ = For::kPeers;
  std::function<bool()> condition_;
  std::exception_ptr failure_;
  std::coroutine_handle<> stopped_;
};

}  // namespace baton::file
