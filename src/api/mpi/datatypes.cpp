#include <algorithm>
#include <utility>

#include "api/mpi/arguments.hpp"
#include "api/mpi/datatype.hpp"

namespace baton::mpi {
namespace {

void type_commit(MPI_Datatype handle) { resolve<Datatype>(handle, "datatype").commit(); }

void type_free(MPI_Datatype& handle) {
  auto& type = resolve<Datatype>(handle, "datatype");
  if (type.predefined()) reject(MPI_ERR_TYPE, "datatype is predefined, so it cannot be freed");
  type.attributes.clear(handle);
  handles<Datatype>.remove(std::exchange(handle, MPI_DATATYPE_NULL));
}

void type_size(const Datatype& type, auto& size) { set_or_undefined(size, type.size()); }

void type_get_extent(const Datatype& type, auto& lower, auto& extent) {
  lower = type.layout().bounds().lower;
  extent = type.extent();
}

void type_get_true_extent(const Datatype& type, auto& lower, auto& extent) {
  const datatype::Bounds bounds = type.layout().data_bounds();
  lower = bounds.lower;
  extent = bounds.upper - bounds.lower;
}

void get_count(const MPI_Status& status, const Datatype& type, auto& count) {
  const std::uint64_t bytes = abi::status_bytes(status);
  const std::size_t size = type.size();
  if (size == 0) {
    count = bytes == 0 ? 0 : MPI_UNDEFINED;
  } else {
    set_or_undefined(count, bytes % size == 0 ? std::optional(bytes / size) : std::nullopt);
  }
}

void get_elements(const MPI_Status& status, const Datatype& type, auto& count) {
  set_or_undefined(count, type.size() == 0 ? 0 : type.definition().signature->elements_in(abi::status_bytes(status)));
}

void status_set_elements(MPI_Status& status, const Datatype& type, MPI_Count count) {
  check_count(count, "count");
  abi::set_status_bytes(status, type.size() == 0 ? 0 : type.definition().signature->bytes_of(count));
}

const Recipe& recipe_of(const Datatype& type) {
  if (!type.definition().recipe) reject(MPI_ERR_TYPE, "datatype is a named type, which has no contents");
  return *type.definition().recipe;
}

void require_narrow(const Datatype& type) {
  const Recipe* recipe = type.definition().recipe.get();
  if (recipe != nullptr && !recipe->large_counts.empty()) {
    reject(MPI_ERR_TYPE, "datatype was made by a large-count constructor, so this call's _c twin is needed");
  }
}

void type_get_envelope_c(const Datatype& type, auto& integers, auto& addresses, MPI_Count& large_counts, auto& types,
                         int& combiner) {
  const Recipe named(MPI_COMBINER_NAMED);
  const Recipe& recipe = type.definition().recipe ? recipe_of(type) : named;
  set_or_undefined(integers, recipe.integers.size());
  set_or_undefined(addresses, recipe.addresses.size());
  set_or_undefined(large_counts, recipe.large_counts.size());
  set_or_undefined(types, recipe.types.size());
  combiner = recipe.combiner;
}

void type_get_envelope(const Datatype& type, int& integers, int& addresses, int& types, int& combiner) {
  require_narrow(type);
  MPI_Count large_counts = 0;
  type_get_envelope_c(type, integers, addresses, large_counts, types, combiner);
}

void require_room(MPI_Count room, std::size_t needed, const char* name) {
  if (std::cmp_less(room, needed)) reject(MPI_ERR_ARG, "{} is {}, but the datatype has {}", name, room, needed);
}

void type_get_contents_c(const Datatype& type, MPI_Count max_integers, MPI_Count max_addresses,
                         MPI_Count max_large_counts, MPI_Count max_types, std::span<int> integers,
                         std::span<MPI_Aint> addresses, std::span<MPI_Count> large_counts,
                         std::span<MPI_Datatype> types) {
  const Recipe& recipe = recipe_of(type);
  require_room(max_integers, recipe.integers.size(), "max_integers");
  require_room(max_addresses, recipe.addresses.size(), "max_addresses");
  require_room(max_large_counts, recipe.large_counts.size(), "max_large_counts");
  require_room(max_types, recipe.types.size(), "max_datatypes");
  std::copy(recipe.integers.begin(), recipe.integers.end(), integers.begin());
  std::copy(recipe.addresses.begin(), recipe.addresses.end(), addresses.begin());
  std::copy(recipe.large_counts.begin(), recipe.large_counts.end(), large_counts.begin());
  for (std::size_t i = 0; i < recipe.types.size(); ++i) types[i] = hand_out(*recipe.types[i]);
}

void type_get_contents(const Datatype& type, int max_integers, int max_addresses, int max_types,
                       std::span<int> integers, std::span<MPI_Aint> addresses, std::span<MPI_Datatype> types) {
  require_narrow(type);
  type_get_contents_c(type, max_integers, max_addresses, 0, max_types, integers, addresses, {}, types);
}

void type_set_name(Datatype& type, std::string_view name) {
  const os::Guard guard(object_lock);
  type.name = object_name(name);
}

void type_get_name(const Datatype* type, char* name, int& length) {
  const os::Guard guard(object_lock);
  length = copy_string(type != nullptr ? std::string_view(type->name) : "MPI_DATATYPE_NULL", name, MPI_MAX_OBJECT_NAME);
}

void type_get_value_index(const Datatype& value, const Datatype& index, MPI_Datatype& pair) {
  pair = pair_type_of(value, index);
}

std::vector<MPI_Datatype> sized_types(int typeclass) {
  if (typeclass == MPI_TYPECLASS_INTEGER)
    return {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16};
  if (typeclass == MPI_TYPECLASS_REAL) return {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16};
  if (typeclass == MPI_TYPECLASS_COMPLEX) return {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32};
  reject(MPI_ERR_ARG, "typeclass is {}, which is not a class of types", typeclass);
}

void type_match_size(int typeclass, int size, MPI_Datatype& result) {
  for (const MPI_Datatype handle : sized_types(typeclass)) {
    if (std::cmp_not_equal(resolve<Datatype>(handle, "the matching datatype").size(), size)) continue;
    result = handle;
    return;
  }
  reject(MPI_ERR_ARG, "size is {}, and no type of this class has that size", size);
}

void get_address(const void* location, MPI_Aint& address) { address = reinterpret_cast<MPI_Aint>(location); }

// Addresses wrap.
MPI_Aint aint_add(std::uintptr_t base, std::uintptr_t displacement) {
  return static_cast<MPI_Aint>(base + displacement);
}
MPI_Aint aint_diff(std::uintptr_t one, std::uintptr_t other) { return static_cast<MPI_Aint>(one - other); }

#ifdef MPI_LB  // the ABI keeps what MPI 3 removed
void type_extent(const Datatype& type, MPI_Aint& extent) { extent = type.extent(); }
void type_lb(const Datatype& type, MPI_Aint& lower) { lower = type.layout().bounds().lower; }
void type_ub(const Datatype& type, MPI_Aint& upper) { upper = type.layout().bounds().upper; }
#endif

}  // namespace

// The program frees what it gets here, which must not take the original's attributes along. So it gets an equal type.
MPI_Datatype hand_out(const Datatype& type) {
  if (type.predefined()) return type.handle;
  const auto equal = os::make_ref<Datatype>(type.definition());
  if (type.committed()) equal->commit();
  return handles<Datatype>.add(equal);
}

}  // namespace baton::mpi

#include "bindings/datatypes.inc"
