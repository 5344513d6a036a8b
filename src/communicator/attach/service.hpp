// Names under which the processes of one user on this machine can look up a text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "os/descriptor.hpp"

namespace baton::communicator {

// A thread answers look-ups for as long as this lives, so a name never outlasts its process.
class Service {
 public:
  // Throws if the name is taken.
  Service(std::string_view name, std::string text);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service();

  [[nodiscard]] const std::string& text() const { return text_; }

  static constexpr std::size_t kLongestText = 1023;

 private:
  void answer() const;

  std::string text_;
  os::Descriptor listener_;
  std::thread thread_;
};

std::optional<std::string> look_up(std::string_view name);

}  // namespace baton::communicator
