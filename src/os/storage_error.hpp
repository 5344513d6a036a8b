#pragma once

#include <string>
#include <string_view>
#include <system_error>

#include "os/error.hpp"

namespace baton {

// A refusal by the file system.
class StorageError : public Error {
 public:
  StorageError(int number, const std::string& message) : Error(Cause::kSystem, message), number_(number) {}
  // An errno.
  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

// Throws "cannot <action> <path>: <text of number>".
[[noreturn, gnu::cold]] inline void fail_on_file(int number, std::string_view action, const std::string& path) {
  throw StorageError(number,
                     fmt::format("cannot {} \"{}\": {}", action, path, std::generic_category().message(number)));
}

}  // namespace baton
