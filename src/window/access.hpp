// One one-sided operation, and the mistakes that a program can make with a window.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "datatype/buffer.hpp"
#include "memory/reduce.hpp"
#include "os/error.hpp"

namespace baton::window {

using datatype::Buffer;

enum class Verb : std::uint8_t {
  kPut,
  kGet,
  // The rest are updates: atomic for each element, and applied in the order in which one origin made them.
  kReduce,
  kReplace,
  kRead,
  kSwap,  // of one element; the operand holds the new value and then the one to compare with
};

struct Action {
  Verb verb = Verb::kPut;
  memory::Operator op{};      // of kReduce
  memory::Element element{};  // of an update

  [[nodiscard]] bool is_update() const { return verb >= Verb::kReduce; }
};

struct Access {
  Action action;
  Buffer operand{};  // goes to the target; it may be shorter than `target`
  Buffer result{};   // gets what `target` held before; it is as long, or empty
  // Its base counts from the start of the target's window, until Window::land() makes it an address.
  Buffer target{};
  datatype::Bounds hull{};  // of the target's bytes, from the start of its window
};

enum class Mistake : std::uint8_t {
  kEpoch,   // a call that the window's synchronisation does not allow just now
  kRange,   // memory that the target has not exposed
  kAttach,  // regions that overlap, or one that was never attached
  kFlavor,  // a call for another kind of window
  kShared,  // a shared window among processes that share no memory
  kGroup,   // a process that is not one of the window's
};

class Misuse : public Error {
 public:
  Misuse(Mistake mistake, const std::string& message) : Error(Cause::kArgument, message), mistake_(mistake) {}
  [[nodiscard]] Mistake mistake() const { return mistake_; }

 private:
  Mistake mistake_;
};

[[noreturn, gnu::cold]] void throw_misuse(Mistake mistake, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(Mistake mistake, fmt::format_string<Arguments...> format,
                                                   Arguments... arguments) {
  throw_misuse(mistake, format, fmt::make_format_args(arguments...));
}

}  // namespace baton::window
