// The waits and tests, for one request and for arrays.
#include <algorithm>

#include "api/mpi/arguments.hpp"
#include "api/mpi/request.hpp"

namespace baton::mpi {
namespace {

constexpr const char* kEntry = "an entry of array_of_requests";

// MPI_Request_get_status and its relatives are the tests over const handles, which leave their requests as they are.
void conclude(const RequestView& view, MPI_Request& handle, MPI_Status* status) { view.complete(handle, status); }
void conclude(const RequestView& view, const MPI_Request& /*handle*/, MPI_Status* status) { view.inspect(status); }

MPI_Status* entry(MPI_Status* statuses, std::size_t index) { return statuses == nullptr ? nullptr : statuses + index; }

// How long a call goes on making progress for what it wants. Each returns whether it got it.
struct Waiting {
  template <class Done>
  static bool until(Done done, std::span<const MPI_Request> requests) {
    engine().wait_until(done, [requests](message::Awaited& awaited) {
      for (const MPI_Request request : requests) RequestView(request, kEntry).explain(awaited);
    });
    return true;
  }
};
struct Testing {
  template <class Done>
  static bool until(Done done, std::span<const MPI_Request> /*requests*/) {
    return engine().test(done);
  }
};

// Concludes several requests, and reports their errors in their statuses.
class ErrorsInStatus {
 public:
  // All `count` statuses get an MPI_ERROR. The standard asks for that only if some request fails, but programs that
  // were written for MPICH read it anyway.
  ErrorsInStatus(MPI_Status* statuses, std::size_t count) : statuses_(statuses) {
    for (std::size_t index = 0; index < count && statuses != nullptr; ++index) statuses[index].MPI_ERROR = MPI_SUCCESS;
  }

  template <class Handle>
  void conclude_into(std::size_t position, Handle& handle, std::size_t index) {
    try {
      conclude(RequestView(handle, kEntry), handle, entry(statuses_, position));
    } catch (const Failure& failure) {
      const int code = current_error_code("a request");
      if (!first_) {
        first_.emplace(MPI_ERR_IN_STATUS, fmt::format("request {} failed: {}", index, failure.what()), failure.scope());
        first_->code_of_request = code;
      }
      if (statuses_ != nullptr) statuses_[position].MPI_ERROR = code;
    }
  }

  void report() const {
    if (first_) throw Failure(*first_);
  }

 private:
  MPI_Status* statuses_;
  std::optional<Failure> first_;
};

template <class Patience, class Handle>
bool one(Handle& request, MPI_Status* status) {
  const RequestView view(request, "request");
  if (!Patience::until([&] { return view.done(); }, {&request, 1})) return false;
  conclude(view, request, status);
  return true;
}

template <class Patience, class Handle>
bool any(std::span<Handle> requests, int& index, MPI_Status* status) {
  index = MPI_UNDEFINED;
  const auto found = [&] {
    bool any_active = false;
    for (Handle& request : requests) {
      const RequestView view(request, kEntry);
      if (!view.active()) continue;
      any_active = true;
      if (!view.done()) continue;
      index = static_cast<int>(&request - requests.data());
      return true;
    }
    return !any_active;
  };
  if (!Patience::until(found, requests)) return false;
  if (index == MPI_UNDEFINED) {
    RequestView(MPI_REQUEST_NULL, kEntry).inspect(status);
  } else {
    conclude(RequestView(requests[index], kEntry), requests[index], status);
  }
  return true;
}

template <class Patience, class Handle>
void some(std::span<Handle> requests, int& count, std::span<int> indices, MPI_Status* statuses) {
  const auto found = [&] {
    count = MPI_UNDEFINED;
    for (Handle& request : requests) {
      const RequestView view(request, kEntry);
      if (!view.active()) continue;
      count = std::max(count, 0);
      if (view.done()) indices[count++] = static_cast<int>(&request - requests.data());
    }
    return count != 0;
  };
  Patience::until(found, requests);
  ErrorsInStatus errors(statuses, std::max(count, 0));
  for (int position = 0; position < count; ++position) {
    errors.conclude_into(position, requests[indices[position]], indices[position]);
  }
  errors.report();
}

void wait(MPI_Request& request, MPI_Status* status) {
  RequestView(request, "request").prefetch();
  one<Waiting>(request, status);
}
void wait_any(int /*count*/, std::span<MPI_Request> requests, int& index, MPI_Status* status) {
  any<Waiting>(requests, index, status);
}
void wait_some(int /*count*/, std::span<MPI_Request> requests, int& count, std::span<int> indices,
               MPI_Status* statuses) {
  some<Waiting>(requests, count, indices, statuses);
}

// It completes requests while it waits for later ones, and leaves to the end only those that need more care.
void wait_all(int /*count*/, std::span<MPI_Request> requests, MPI_Status* statuses) {
  std::size_t next = 0;
  bool any_left = false;
  if (phase != Phase::kRunning) require_running();
  const auto finished = [&] {
    if (statuses == nullptr)
      next = complete_quickly(requests.data() + next, requests.data() + requests.size()) - requests.data();
    for (std::size_t index = next; index < requests.size(); ++index) {
      const RequestView view(requests[index], kEntry);
      if (!view.done()) {
        next = index;
        return false;
      }
      if (!view.try_complete(requests[index], entry(statuses, index))) any_left = true;
    }
    next = requests.size();
    return true;
  };
  Waiting::until(finished, requests);
  if (!any_left && statuses == nullptr) return;
  ErrorsInStatus errors(statuses, requests.size());
  for (std::size_t index = 0; index < requests.size(); ++index) {
    if (requests[index] != MPI_REQUEST_NULL) errors.conclude_into(index, requests[index], index);
  }
  errors.report();
}

void test(MPI_Request& request, int& flag, MPI_Status* status) {
  flag = 1;  // an error is thrown only by a request that is done
  if (!one<Testing>(request, status)) flag = 0;
}
void get_status(const MPI_Request request, int& flag, MPI_Status* status) {  // NOLINT(misc-misplaced-const)
  flag = 1;
  if (!one<Testing>(request, status)) flag = 0;
}

template <class Handle>
void test_any(int /*count*/, std::span<Handle> requests, int& index, int& flag, MPI_Status* status) {
  flag = 1;
  if (!any<Testing>(requests, index, status)) flag = 0;
}

template <class Handle>
void test_some(int /*count*/, std::span<Handle> requests, int& count, std::span<int> indices, MPI_Status* statuses) {
  some<Testing>(requests, count, indices, statuses);
}

template <class Handle>
void test_all(int /*count*/, std::span<Handle> requests, int& flag, MPI_Status* statuses) {
  const auto done = [](MPI_Request request) { return RequestView(request, kEntry).done(); };
  flag = Testing::until([&] { return std::all_of(requests.begin(), requests.end(), done); }, requests) ? 1 : 0;
  if (flag == 0) return;
  ErrorsInStatus errors(statuses, requests.size());
  for (std::size_t index = 0; index < requests.size(); ++index) errors.conclude_into(index, requests[index], index);
  errors.report();
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/completion.inc"
