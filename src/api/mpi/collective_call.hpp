// What the chapters on collectives share: describing blocks, and starting a call in one of its three forms.
//
// One behaviour serves a collective's three functions. Its last arguments, `form`, tell them apart: none for the
// blocking one, a request for the nonblocking one, and an info and a request for the persistent one.
#pragma once

#include <array>
#include <memory_resource>
#include <vector>

#include "api/mpi/arguments.hpp"
#include "api/mpi/comm.hpp"
#include "collective/collective.hpp"

namespace baton::mpi {

using collective::Blocks;
using collective::Call;
using collective::Name;
using collective::Pattern;

inline void launch(Comm& comm, const Call& call) { collective::run(comm.team(), call); }
void launch(Comm& comm, const Call& call, MPI_Request& request);
void launch(Comm& comm, const Call& call, const Info* info, MPI_Request& request);

// What a rank is in a call with a root. On an intercommunicator the root has no data of its own, and the rest of its
// group takes no part.
struct Role {
  Role(int root_argument, const Comm& comm)
      : root(root_argument == MPI_ROOT        ? collective::kRootIsMe
             : root_argument == MPI_PROC_NULL ? collective::kRootIsBesideMe
                                              : root_argument),
        is_root(comm.inter() ? root == collective::kRootIsMe : root == comm.rank()),
        is_member(root >= 0) {}

  int root;
  bool is_root;
  bool is_member;
};

// The two ways to give a block per rank. Neither checks anything before blocks(), because most ranks' are ignored.

// Equal blocks, one after another.
class EvenBlocks {
 public:
  static constexpr bool kVarying = false;

  explicit EvenBlocks(const Data& data) : data_(data) {}

  [[nodiscard]] bool in_place() const { return data_.in_place(); }
  [[nodiscard, gnu::always_inline]] Blocks blocks(int count) const {
    if (count == 0) return {};
    const datatype::Buffer first = data_.buffer();
    return {first, data_.count == 0 ? 0 : data_.count * resolve<Datatype>(data_.type, data_.type_name).extent()};
  }

 private:
  const Data& data_;
};

// Holds the buffers of a small communicator without allocating.
class BufferList {
 public:
  Blocks reserve(int count) {
    buffers_.resize(count);
    return Blocks(buffers_);
  }
  datatype::Buffer& operator[](int index) { return buffers_[index]; }

 private:
  std::array<std::byte, 16 * sizeof(datatype::Buffer)> inside_;
  std::pmr::monotonic_buffer_resource resource_{inside_.data(), inside_.size()};
  std::pmr::vector<datatype::Buffer> buffers_{&resource_};
};

// A count and a displacement for each: in extents of one datatype, or in bytes where each has its own datatype.
class UnevenBlocks {
 public:
  static constexpr bool kVarying = true;
  enum class Side : std::uint8_t { kSend, kReceive };

  UnevenBlocks(Side side, const void* address, Integers counts, Integers displacements, MPI_Datatype type)
      : side_(side), address_(address), counts_(counts), displacements_(displacements), type_(type) {}
  UnevenBlocks(Side side, const void* address, Integers counts, Integers displacements, const MPI_Datatype* types)
      : side_(side), address_(address), counts_(counts), displacements_(displacements), types_(types), typed_(true) {}

  [[nodiscard]] bool in_place() const { return address_ == MPI_IN_PLACE; }
  // Valid while this object lives.
  Blocks blocks(int count);

 private:
  Side side_;
  const void* address_;
  Integers counts_;
  Integers displacements_;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  const MPI_Datatype* types_ = nullptr;
  bool typed_ = false;
  BufferList list_;
};

using Side = UnevenBlocks::Side;

MPI_Count count_at(const Integers& counts, int index);
[[noreturn, gnu::cold]] void reject_in_place(const char* name);
[[noreturn, gnu::cold]] void reject_aliasing();

// Whether the program asks for a call in place, which it may not on an intercommunicator.
inline bool check_in_place(bool in_place, const Comm& comm) {
  if (in_place && comm.inter()) [[unlikely]] {
    reject(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed on an intercommunicator");
  }
  return in_place;
}

inline void check_distinct(const datatype::Buffer& in, const datatype::Buffer& out) {
  if (in.base == out.base && in.layout == out.layout && in.bytes != 0 && out.bytes != 0) [[unlikely]] {
    reject_aliasing();
  }
}

}  // namespace baton::mpi
