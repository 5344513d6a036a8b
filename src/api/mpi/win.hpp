#pragma once

#include <optional>
#include <string>

#include "api/mpi/attributes.hpp"
#include "api/mpi/failure.hpp"
#include "api/mpi/handle.hpp"
#include "api/mpi/info.hpp"
#include "window/window.hpp"

namespace baton::mpi {

class Win final : public ErrorScope, public window::Window {
 public:
  static constexpr HandleKind kKind = HandleKind::kWin;
  using Handle = MPI_Win;

  Win(communicator::Communicator& parent, const window::Blueprint& blueprint);

  [[nodiscard]] HandleBits handle_bits() const override { return bits_of(handle); }
  // The value of MPI_WIN_BASE or one of its kind; nothing for any other key.
  [[nodiscard]] std::optional<void*> predefined_attribute(int key) const;

  MPI_Win handle = MPI_WIN_NULL;
  Attributes attributes;
  Info hints;
  std::string name;  // under object_lock

 private:
  MPI_Aint size_;
  int unit_;
  int flavor_code_;
};

// False for MPI_PROC_NULL. Throws unless it is that or a rank of the window.
bool check_target(int rank, const Win& win, const char* name);

// The class of a window::Misuse.
int error_class_of(window::Mistake mistake);

// Valid while the engine is, and never destroyed.
window::Services& window_services();

// What the hint mpi_minimum_memory_alignment asks for, or else 1.
std::size_t alignment_hint(const Info* info);

}  // namespace baton::mpi
