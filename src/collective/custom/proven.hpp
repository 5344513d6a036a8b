#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "collective/choice.hpp"
#include "collective/custom/program.hpp"

namespace baton::collective::custom {

// A program that has passed its proof.
class Proven {
 public:
  // Throws what parse() and prove() do.
  explicit Proven(std::string_view text);

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] bool keeps_order() const { return findings_.keeps_order; }
  // Equal for programs that differ only in spelling.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  // For a team with the program's number of ranks.
  [[nodiscard]] bool serves(const Problem& problem, int root) const;
  // Adds this rank's steps to the crew's schedule. Takes any layouts.
  void record(const Crew& crew, const Call& call) const;

 private:
  Program program_;
  Findings findings_;
  std::uint64_t digest_;
};

using ProvenRef = std::shared_ptr<const Proven>;

// FNV-1a, which is the same in every build.
constexpr std::uint64_t add_to_digest(std::uint64_t digest, std::uint64_t value) {
  return (digest ^ value) * 0x100000001b3;
}
inline constexpr std::uint64_t kEmptyDigest = 0xcbf29ce484222325;

}  // namespace baton::collective::custom
