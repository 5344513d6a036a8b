#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/mpi/handle.hpp"

namespace baton::mpi {

// Keys and values, in the order in which the keys were first set.
class Info : public os::Counted {
 public:
  static constexpr HandleKind kKind = HandleKind::kInfo;
  using Handle = MPI_Info;
  using Entries = std::vector<std::pair<std::string, std::string>>;

  Info() = default;
  explicit Info(Entries entries) : entries_(std::move(entries)) {}

  [[nodiscard]] std::optional<std::string> get(std::string_view key) const;
  [[nodiscard]] Entries entries() const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::optional<std::string> key_at(std::size_t position) const;
  void set(std::string_view key, std::string_view value);
  bool erase(std::string_view key);

 private:
  Entries entries_;  // under object_lock
};

MPI_Info publish_info(Info::Entries entries);

}  // namespace baton::mpi
