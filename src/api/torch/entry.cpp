// The C functions that python/baton/_groups.py calls, with the interpreter's lock released. Each returns a number or an
// address that is not negative, or else kRefused or kFailed, and baton_torch_error() then says why.
#include <string>
#include <type_traits>

#include "api/torch/group.hpp"
#include "api/torch/order.hpp"
#include "trace/participant.hpp"

namespace baton::torch {
namespace {

using clique::Clique;
using clique::Work;
using memory::Kind;

constexpr std::int64_t kRefused = -1;  // for its arguments
constexpr std::int64_t kFailed = -2;

// Not an array: this library's thread-local data must fit the little room that the loader keeps for late comers.
thread_local std::string last_error;

std::int64_t note(const std::exception& error, std::int64_t code) noexcept {
  try {
    last_error = error.what();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // it fits in the string itself
  }
  return code;
}

template <class Body>
std::int64_t guarded(Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return 0;
    } else {
      return body();
    }
  } catch (const Error& error) {
    return note(error, error.cause() == Cause::kArgument ? kRefused : kFailed);
  } catch (const std::exception& error) {
    return note(error, kFailed);
  }
}

// `body` takes the Place and its Clique.
std::int64_t in_group(Group* group, auto body) noexcept {
  return guarded([&] {
    const std::shared_ptr<Group::Place> place = group->place();
    return body(*place, place->clique());
  });
}

std::int64_t hand_over(std::unique_ptr<Clique> clique) {
  return reinterpret_cast<std::intptr_t>(new Group(std::move(clique)));
}

std::int64_t hand_over(const os::Ref<Work>& work) {
  work->retain();
  return reinterpret_cast<std::intptr_t>(work.get());
}

void throw_any_failure(Clique& clique) {
  if (const std::optional<Error> failure = clique.failure()) throw Error(*failure);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* baton_torch_error() { return last_error.c_str(); }

// Where this thread's next calls come from.
std::int64_t baton_torch_call_from(const char* file, int line) {
  return guarded([&] { clique::call_site = trace::site_in_script(file, line); });
}

// ---- Groups. Times are in nanoseconds, and 0 is for ever.

std::int64_t baton_torch_make_id(clique::Id* id, bool one_machine) {
  return guarded([&] { *id = clique::make_id(one_machine ? clique::Span::kThisMachine : clique::Span::kAnyMachine); });
}

std::int64_t baton_torch_form(const clique::Id* id, int rank, int size, std::int64_t timeout) {
  return guarded([&] { return hand_over(Clique::form(*id, rank, size, {.timeout = timeout})); });
}

std::int64_t baton_torch_subset(Group* group, const int* ranks, int count, std::int64_t timeout) {
  return in_group(group, [&](auto&, Clique& whole) {
    return hand_over(whole.subset({ranks, ranks + count}, timeout));
  });
}

std::int64_t baton_torch_set_timeout(Group* group, std::int64_t timeout) {
  return in_group(group, [&](auto&, Clique& clique) { clique.set_timeout(timeout); });
}

std::int64_t baton_torch_check(Group* group) {
  return in_group(group, [](auto&, Clique& clique) { throw_any_failure(clique); });
}

std::int64_t baton_torch_abort(Group* group) {
  return in_group(group, [](auto&, Clique& clique) { clique.abort(); });
}

std::int64_t baton_torch_leave(Group* group) {
  return guarded([&] { group->leave(); });
}

std::int64_t baton_torch_free_group(Group* group) {
  return guarded([&] { delete group; });
}

// ---- Host memory

std::int64_t baton_torch_run(Group* group, const CollectiveOrder* order) {
  return in_group(group, [&](auto&, Clique& clique) { clique.run(OrderedCall(*order, clique, Kind::kHost).get()); });
}

std::int64_t baton_torch_start(Group* group, const CollectiveOrder* order) {
  return in_group(group, [&](auto&, Clique& clique) {
    return hand_over(clique.start(OrderedCall(*order, clique, Kind::kHost).get()));
  });
}

std::int64_t baton_torch_start_transfer(Group* group, const TransferOrder* order) {
  return in_group(group, [&](auto&, Clique& clique) {
    const clique::Transfer transfer = transfer_of(*order, Kind::kHost);
    return hand_over(clique.start(name_of(transfer), transfer));
  });
}

std::int64_t baton_torch_test(Work* work) {
  return guarded([&] { return static_cast<std::int64_t>(work->test()); });
}

std::int64_t baton_torch_wait(Work* work, std::int64_t limit) {
  return guarded([&] { return static_cast<std::int64_t>(work->wait(limit)); });
}

// Of a finished receive.
std::int64_t baton_torch_source(Work* work) {
  return guarded([&] {
    if (work->source() == clique::kAnyRank) fail(Cause::kArgument, "only a receive that has finished has a source");
    return std::int64_t{work->source()};
  });
}

std::int64_t baton_torch_free_work(Work* work) {
  return guarded([&] { work->release(); });
}

// ---- Device memory

std::int64_t baton_torch_enqueue(Group* group, const CollectiveOrder* order, int device,
                                 memory::cuda::StreamHandle stream) {
  return in_group(group, [&](Group::Place& place, Clique& clique) {
    throw_any_failure(clique);
    const OrderedCall call(*order, clique, Kind::kDevice);
    place.queue(device).enqueue(stream, call.get());
  });
}

std::int64_t baton_torch_enqueue_transfers(Group* group, const TransferOrder* orders, int count, int device,
                                           memory::cuda::StreamHandle stream) {
  return in_group(group, [&](Group::Place& place, Clique& clique) {
    throw_any_failure(clique);
    std::vector<clique::Transfer> transfers;
    for (const TransferOrder& order : std::span(orders, count)) transfers.push_back(transfer_of(order, Kind::kDevice));
    static constexpr collective::Name kBatch = "batch_isend_irecv";
    place.queue(device).enqueue(stream, count == 1 ? name_of(transfers[0]) : kBatch, transfers);
  });
}

std::int64_t baton_torch_finish_queued(Group* group, std::int64_t limit) {
  return in_group(group, [&](Group::Place& place, Clique& clique) {
    place.finish(limit);
    throw_any_failure(clique);
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace baton::torch
