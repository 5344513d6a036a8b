// Puts, gets and accumulations.
#include <array>
#include <cstring>

#include "api/mpi/arguments.hpp"
#include "api/mpi/op.hpp"
#include "api/mpi/request.hpp"
#include "api/mpi/win.hpp"

namespace baton::mpi {
namespace {

using datatype::Buffer;
using window::Action;
using window::Verb;
using Errand = os::Ref<window::Errand>;

// ---- Checks

struct Where {
  int rank;
  MPI_Aint displacement;
  MPI_Count count;
  const Datatype& type;

  [[nodiscard]] std::size_t bytes() const { return datatype::checked_product(count, type.size()); }
};

// As in a message, the side that receives may have room to spare.
void require_room(const char* source, std::size_t bytes, const char* destination, std::size_t room) {
  if (bytes > room)
    reject(MPI_ERR_TRUNCATE, "the {} has {} bytes, but the {} has room for {}", source, bytes, destination, room);
}

// `result` is null for an operation that fetches nothing.
Errand perform(Action action, const Buffer& operand, const Buffer* result, const Where& where, Win& win) {
  if (!check_target(where.rank, win, "target_rank")) return {};
  if (win.flavor() != window::Flavor::kDynamic) check_not_negative(MPI_ERR_DISP, where.displacement, "target_disp");
  const std::size_t bytes = where.bytes();
  if (action.verb != Verb::kSwap) require_room("origin", operand.bytes, "target", bytes);
  Buffer fetched;
  if (result != nullptr) {
    require_room("target", bytes, action.verb == Verb::kGet ? "origin" : "result", result->bytes);
    fetched = *result;
    fetched.bytes = bytes;
  }
  return win.access(action, operand, fetched,
                    {where.rank, where.displacement, static_cast<std::size_t>(where.count), where.type.layout()});
}

// Nothing if the operation is not one that accumulates this type.
[[gnu::always_inline]] inline std::optional<Action> try_action(const Op& op, const BasicType& basic) {
  if (op.predefined) [[likely]] {
    return basic.allows(*op.predefined) ? std::optional(Action{Verb::kReduce, *op.predefined, basic.element})
                                        : std::nullopt;
  }
  if (op.function) return std::nullopt;
  return Action{&op == handles<Op>.find(MPI_REPLACE) ? Verb::kReplace : Verb::kRead, {}, basic.element};
}

Action action_of(const Op& op, MPI_Count count, const Datatype& target) {
  // The standard asks for one type of element. Replacing and reading work without that, so they are let through.
  static constexpr BasicType kMixed{"a datatype whose elements have different types", {}, memory::Element::kUint8, 0};
  if (op.function) reject(MPI_ERR_OP, "op is a function of the program's, but only predefined operations accumulate");
  if ((count == 0 || target.size() == 0) && op.predefined) return {Verb::kReduce};  // it meets no data
  const BasicType& basic = target.definition().basic != nullptr ? *target.definition().basic : kMixed;
  const std::optional<Action> action = try_action(op, basic);
  if (!action) reject(MPI_ERR_OP, "op is {}, which is not defined on {}", op.name, basic.name);
  return *action;
}

Buffer operand_of(const Data& origin, Action action, MPI_Count count, const Datatype& target) {
  if (action.verb == Verb::kRead) return {};
  const Buffer operand = origin.buffer();
  if (action.verb != Verb::kReduce || operand.bytes == 0 || count == 0 || target.size() == 0) return operand;
  const BasicType* basic = handles<Datatype>.find(origin.type)->definition().basic;
  if (basic == nullptr || basic->element != action.element) {
    reject(MPI_ERR_TYPE, "{} does not consist of {}, as target_datatype does", origin.type_name,
           target.definition().basic->name);
  }
  return operand;
}

void require_predefined(const Datatype& type) {
  if (!type.predefined() || type.size() == 0) reject(MPI_ERR_TYPE, "datatype is not a predefined datatype");
}

bool can_be_swapped(const BasicType& basic) {
  return basic.element <= memory::Element::kUint64 && basic.operators != 0;
}

// ---- The full functions

Errand put(const Buffer& origin, int rank, MPI_Aint displacement, MPI_Count count, const Datatype& type, Win& win) {
  return perform({Verb::kPut}, origin, nullptr, {rank, displacement, count, type}, win);
}

Errand get(const Buffer& origin, int rank, MPI_Aint displacement, MPI_Count count, const Datatype& type, Win& win) {
  return perform({Verb::kGet}, {}, &origin, {rank, displacement, count, type}, win);
}

Errand accumulate(const Data& origin, int rank, MPI_Aint displacement, MPI_Count count, const Datatype& type,
                  const Op& op, Win& win) {
  const Action action = action_of(op, count, type);
  if (action.verb == Verb::kRead) reject(MPI_ERR_OP, "op is MPI_NO_OP, which is only for calls that fetch");
  return perform(action, operand_of(origin, action, count, type), nullptr, {rank, displacement, count, type}, win);
}

Errand get_accumulate(const Data& origin, const Buffer& result, int rank, MPI_Aint displacement, MPI_Count count,
                      const Datatype& type, const Op& op, Win& win) {
  const Action action = action_of(op, count, type);
  return perform(action, operand_of(origin, action, count, type), &result, {rank, displacement, count, type}, win);
}

Buffer one_item(const void* address, const char* name, const Datatype& type) {
  return Data{address, 1, type.handle, name, "count", "datatype"}.buffer();
}

void fetch_and_op(const void* origin, void* result, const Datatype& type, int rank, MPI_Aint displacement, const Op& op,
                  Win& win) {
  require_predefined(type);
  if (rank == MPI_PROC_NULL) return;
  get_accumulate({origin, 1, type.handle, "origin_addr", "count", "datatype"}, one_item(result, "result_addr", type),
                 rank, displacement, 1, type, op, win);
}

void compare_and_swap(const void* origin, const void* compare, void* result, const Datatype& type, int rank,
                      MPI_Aint displacement, Win& win) {
  require_predefined(type);
  const BasicType& basic = *type.definition().basic;
  if (!can_be_swapped(basic))
    reject(MPI_ERR_TYPE, "datatype is {}, but must be an integer, logical or byte type", basic.name);
  if (rank == MPI_PROC_NULL) return;
  std::array<std::byte, 2 * sizeof(__int128)> operand{};
  datatype::pack(one_item(origin, "origin_addr", type), 0, {operand.data(), type.size()});
  datatype::pack(one_item(compare, "compare_addr", type), 0, {&operand[type.size()], type.size()});
  const Buffer fetched = one_item(result, "result_addr", type);
  perform({Verb::kSwap, {}, basic.element}, {operand.data(), 2 * type.size()}, &fetched, {rank, displacement, 1, type},
          win);
}

// ---- With requests

class PendingAccess final : public Operation {
 public:
  PendingAccess(Win& win, Errand errand) : Operation(&win), errand_(std::move(errand)) {}

  message::Request* start() override { return nullptr; }
  [[nodiscard]] bool done() const override { return errand_->done(); }
  void finish(MPI_Status* status) override {
    set_empty_status(status);
    try {
      errand_->check();
    } catch (const std::exception& error) {
      reject_on(scope(), current_error_class(), "{}", error.what());
    }
  }

 private:
  Errand errand_;
};

MPI_Request request_for(Errand errand, Win& win) {
  if (errand) return nonblocking(os::make_ref<PendingAccess>(win, std::move(errand)));
  Win::order_memory(Win::Completion::kAtOrigin);
  win.make_progress_now_and_then();
  return request_handle(kFinishedSend);
}

template <auto kTransfer>
void request_transfer(const Buffer& origin, int rank, MPI_Aint displacement, MPI_Count count, const Datatype& type,
                      Win& win, MPI_Request& request) {
  request = request_for(kTransfer(origin, rank, displacement, count, type, win), win);
}

void request_accumulate(const Data& origin, int rank, MPI_Aint displacement, MPI_Count count, const Datatype& type,
                        const Op& op, Win& win, MPI_Request& request) {
  request = request_for(accumulate(origin, rank, displacement, count, type, op, win), win);
}

void request_get_accumulate(const Data& origin, const Buffer& result, int rank, MPI_Aint displacement, MPI_Count count,
                            const Datatype& type, const Op& op, Win& win, MPI_Request& request) {
  request = request_for(get_accumulate(origin, result, rank, displacement, count, type, op, win), win);
}

// ---- Shortcuts: one dense type on both sides, host memory, and a target that is mapped. Each returns false, having
// done nothing, for anything else, wrong arguments included; the full function then runs.

[[gnu::always_inline]] inline bool is_host_address(const void* address) {
  return address != nullptr && address != MPI_IN_PLACE && memory::all_memory_is_host();
}

[[gnu::always_inline]] inline void copy_few(void* to, const void* from, std::size_t bytes) {
  if (bytes == sizeof(std::uint64_t)) [[likely]] {
    std::memmove(to, from, sizeof(std::uint64_t));
  } else if (bytes == sizeof(std::uint32_t)) {
    std::memmove(to, from, sizeof(std::uint32_t));
  } else {
    std::memmove(to, from, bytes);
  }
}

template <Verb kVerb>
[[gnu::always_inline]] inline bool transfer_at_once(const void* origin, MPI_Count count, MPI_Datatype type_handle,
                                                    int rank, MPI_Aint displacement, MPI_Count target_count,
                                                    MPI_Datatype target_type, MPI_Win win_handle) {
  constexpr std::size_t kMostBytes = 2048;
  const Datatype* type = handles<Datatype>.find(type_handle);
  const Win* win = handles<Win>.find_made(win_handle);
  if (type == nullptr || win == nullptr || target_type != type_handle || target_count != count ||
      static_cast<std::uint64_t>(count) > kMostBytes || !is_host_address(origin)) [[unlikely]] {
    return false;
  }
  const std::size_t bytes = type->dense_size() * count;
  std::byte* target = bytes - 1 < kMostBytes ? win->try_locate(rank, displacement, bytes) : nullptr;
  if (target == nullptr) return false;
  if constexpr (kVerb == Verb::kPut) {
    copy_few(target, origin, bytes);
  } else {
    copy_few(const_cast<void*>(origin), target, bytes);
  }
  return true;
}

// Calls `choose(basic type)` for the action.
template <class Choose>
[[gnu::always_inline]] inline bool update_at_once(window::Operands operands, MPI_Datatype type_handle, int rank,
                                                  MPI_Aint displacement, MPI_Win win_handle, Choose choose) {
  const Datatype* type = handles<Datatype>.predefined(type_handle) ? handles<Datatype>.find(type_handle) : nullptr;
  const Win* win = handles<Win>.find_made(win_handle);
  if (type == nullptr || win == nullptr || type->definition().basic == nullptr) return false;
  const std::optional<Action> action = choose(*type->definition().basic);
  return action && (action->verb == Verb::kRead ? operands.result != nullptr : is_host_address(operands.value)) &&
         win->try_update_word(*action, rank, displacement, type->dense_size(), operands);
}

[[gnu::always_inline]] inline bool apply_at_once(window::Operands operands, MPI_Datatype type, int rank,
                                                 MPI_Aint displacement, MPI_Op op_handle, MPI_Win win) {
  const Op* op = handles<Op>.find(op_handle);
  const auto choose = [op](const BasicType& basic) __attribute__((always_inline)) { return try_action(*op, basic); };
  return op != nullptr && update_at_once(operands, type, rank, displacement, win, choose);
}

[[gnu::always_inline]] inline bool accumulate_at_once(const void* origin, MPI_Count count, MPI_Datatype type, int rank,
                                                      MPI_Aint displacement, MPI_Count target_count,
                                                      MPI_Datatype target_type, MPI_Op op, MPI_Win win) {
  return count == 1 && target_count == 1 && target_type == type &&
         apply_at_once({origin}, type, rank, displacement, op, win);
}

[[gnu::always_inline]] inline bool fetch_and_op_at_once(const void* origin, void* result, MPI_Datatype type, int rank,
                                                        MPI_Aint displacement, MPI_Op op, MPI_Win win) {
  return is_host_address(result) && apply_at_once({origin, nullptr, result}, type, rank, displacement, op, win);
}

[[gnu::always_inline]] inline bool compare_and_swap_at_once(const void* origin, const void* compare, void* result,
                                                            MPI_Datatype type, int rank, MPI_Aint displacement,
                                                            MPI_Win win) {
  const auto choose = [](const BasicType& basic) {
    return can_be_swapped(basic) ? std::optional(Action{Verb::kSwap, {}, basic.element}) : std::nullopt;
  };
  return is_host_address(compare) && is_host_address(result) &&
         update_at_once({origin, compare, result}, type, rank, displacement, win, choose);
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/one_sided.inc"
