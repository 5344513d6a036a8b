#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "api/mpi/attributes.hpp"
#include "api/mpi/failure.hpp"
#include "api/mpi/handle.hpp"
#include "datatype/buffer.hpp"
#include "datatype/signature.hpp"
#include "memory/reduce.hpp"
#include "os/release.hpp"

namespace baton::mpi {

class Datatype;

// A predefined datatype as reductions see it.
struct BasicType {
  const char* name;
  MPI_Datatype handle;
  memory::Element element;
  std::uint16_t operators;  // a bit for each memory::Operator that MPI allows on it

  [[nodiscard]] bool allows(memory::Operator op) const { return (operators >> static_cast<int>(op) & 1) != 0; }
};

// The call that made a datatype, as MPI_Type_get_contents gives it back.
struct Recipe : os::Counted {
  explicit Recipe(int which) : combiner(which) {}
  ~Recipe() override;

  int combiner;
  std::vector<int> integers;
  std::vector<MPI_Aint> addresses;
  std::vector<MPI_Count> large_counts;
  std::vector<os::Ref<const Datatype>> types;
};

// All that a constructor decides.
struct TypeDefinition {
  datatype::LayoutRef layout{};
  datatype::SignatureRef signature{};  // null if there is no data
  const BasicType* basic = nullptr;    // the type of every element, if they all have the same
  std::size_t alignment = 1;           // the strictest of its elements
  // Bounds that the program chose outrank those that data implies, in every struct that the type goes into.
  bool lower_marked = false;
  bool upper_marked = false;
  os::Ref<const Recipe> recipe{};  // null for a named type
};

class Datatype : public os::Counted {
 public:
  static constexpr HandleKind kKind = HandleKind::kDatatype;
  using Handle = MPI_Datatype;

  explicit Datatype(TypeDefinition definition) : definition_(std::move(definition)) {}

  [[nodiscard]] const TypeDefinition& definition() const { return definition_; }
  [[nodiscard]] const datatype::Layout& layout() const { return *definition_.layout; }
  [[nodiscard]] std::size_t size() const { return layout().size(); }
  [[nodiscard]] std::ptrdiff_t extent() const { return layout().extent(); }

  [[nodiscard]] int combiner() const { return definition_.recipe ? definition_.recipe->combiner : MPI_COMBINER_NAMED; }
  // Such a type is never freed.
  [[nodiscard]] bool predefined() const {
    const int made_by = combiner();
    return made_by == MPI_COMBINER_NAMED || made_by == MPI_COMBINER_F90_INTEGER || made_by == MPI_COMBINER_F90_REAL ||
           made_by == MPI_COMBINER_F90_COMPLEX;
  }

  // The layout is compiled from the start, so committing only permits its use.
  void commit() {
    const bool dense = layout().contiguous(2) && layout().data().offset == 0 && size() <= INT32_MAX;
    dense_size_.store(dense ? size() : 0, std::memory_order_relaxed);
    committed_.store(true, std::memory_order_relaxed);
  }
  [[nodiscard]] bool committed() const { return committed_.load(std::memory_order_relaxed); }

  // The size of an item if the type is committed and items follow one another from their address; otherwise 0.
  [[nodiscard]] std::size_t dense_size() const { return dense_size_.load(std::memory_order_relaxed); }

  // `count` is not negative.
  [[nodiscard, gnu::always_inline]] datatype::Buffer buffer(const void* address, MPI_Count count) const {
    const std::size_t item = dense_size();
    if (item == 0 || address == nullptr || count == 0 || count > INT32_MAX) return any_buffer(address, count);
    return {datatype::displaced(address, 0), static_cast<std::size_t>(count) * item, nullptr, memory::kind_of(address)};
  }

 private:
  [[nodiscard, gnu::noinline]] datatype::Buffer any_buffer(const void* address, MPI_Count count) const {
    // With MPI_BOTTOM, displacements are addresses, and no program has memory in the first page.
    constexpr std::ptrdiff_t kLowestAddress = 4096;
    if (address == nullptr && count != 0 && size() != 0 && layout().data_bounds().lower < kLowestAddress) [[unlikely]] {
      reject(MPI_ERR_BUFFER, "a buffer is a null pointer, but its count is {}", count);
    }
    return datatype::items(address, count, layout());
  }

  std::atomic<bool> committed_{false};
  std::atomic<std::uint32_t> dense_size_{0};
  TypeDefinition definition_;

 public:
  Handle handle = MPI_DATATYPE_NULL;
  std::string name;  // under object_lock
  Attributes attributes;
};

inline Recipe::~Recipe() {
  for (auto& type : types) os::release_without_recursion(type);
}

// How MPI reports a size or count that does not exist, or that does not fit its parameter.
template <class Integer>
void set_or_undefined(Integer& result, std::optional<std::size_t> value) {
  result = value && std::in_range<Integer>(*value) ? static_cast<Integer>(*value) : MPI_UNDEFINED;
}

void define_datatypes();

// A handle for the program to free, unless the type is predefined.
MPI_Datatype hand_out(const Datatype& type);

// What the calls that made a type would have made of other predefined types. Displacements in bytes stay as they are.
using Substitute = std::function<TypeDefinition(const Datatype& predefined)>;
os::Ref<const Datatype> rebuild(const Datatype& type, const Substitute& substitute);

// The named type for MPI_MINLOC and MPI_MAXLOC with these members, or MPI_DATATYPE_NULL.
MPI_Datatype pair_type_of(const Datatype& value, const Datatype& index);

}  // namespace baton::mpi
