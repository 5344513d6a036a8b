#pragma once

#include <array>

#include "os/error.hpp"

namespace baton::file {

// How something went on one rank, in a form that can be sent to another.
struct Verdict {
  // Call in a handler of a std::exception.
  static Verdict of_current_exception(int rank);

  [[nodiscard]] bool failed() const { return cause != Cause::kNone; }
  // Throws the failure, if there was one.
  void enforce() const;

  Cause cause = Cause::kNone;
  int number = 0;  // of a StorageError
  int rank = 0;
  std::array<char, 372> text{};
};

}  // namespace baton::file
