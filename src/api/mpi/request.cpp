// One request's life: starting, cancelling, completing and freeing it. Generalized requests and statuses too.
#include "api/mpi/request.hpp"

#include "api/mpi/arguments.hpp"

namespace baton::mpi {

void reject_receive(const message::Outcome& outcome, Comm& comm) {
  const int source = comm.rank_of(outcome.peer);
  if (outcome.error == Cause::kTruncated) {
    reject_on(&comm, MPI_ERR_TRUNCATE, "the message from rank {} with tag {} is longer than the {} bytes of the buffer",
              source, outcome.tag, outcome.bytes);
  }
  reject_on(&comm, error_class_of(outcome.error), "the message from rank {} with tag {} was lost: {}", source,
            outcome.tag, describe(outcome.error));
}

void reject_request(const message::Request& request, ErrorScope* scope) {
  try {
    if (request.failure) std::rethrow_exception(request.failure);
  } catch (const std::exception& error) {
    reject_on(scope, current_error_class(), "{}", error.what());
  }
  reject_on(scope, error_class_of(request.outcome.error), "{}", describe(request.outcome.error));
}

void conclude_transfer(const message::Request& request, RequestUse use, Comm& comm, MPI_Status* status) {
  if (use == kForReceive) {
    set_receive_status(status, request.outcome, comm);
  } else {
    set_empty_status(status, request.outcome.cancelled);
  }
  if (request.outcome.error == Cause::kNone) return;
  if (use == kForReceive && !request.failure) reject_receive(request.outcome, comm);
  reject_request(request, &comm);
}

void Operation::finish(MPI_Status* status) {
  set_empty_status(status);
  if (request_ != nullptr && request_->outcome.error != Cause::kNone) reject_request(*request_, scope());
}

void Operation::cancel() {
  if (request_ != nullptr) engine().cancel(*request_);
}

namespace {

MPI_Request handle_for(const os::Ref<Operation>& operation) {
  message::Request* holder = engine().start_external();
  holder->use = kForOperation;
  holder->owner = operation;
  holder->finish();
  return request_handle(holder->index);
}

}  // namespace

MPI_Request nonblocking(const os::Ref<Operation>& operation) {
  operation->activate();
  return handle_for(operation);
}

MPI_Request persistent(const os::Ref<Operation>& operation) {
  operation->persistent_ = true;
  return handle_for(operation);
}

Operation* find_operation(MPI_Request handle, const char* name) {
  if (handle == MPI_REQUEST_NULL) reject_handle(HandleKind::kRequest, bits_of(handle), name);
  return RequestView(handle, name).operation();
}

void RequestView::inspect(MPI_Status* status) const {
  if (kind_ == Kind::kPlain) {
    conclude_transfer(*request_, static_cast<RequestUse>(request_->use), static_cast<Comm&>(*request_->owner), status);
  } else if (kind_ == Kind::kFromNobody) {
    set_null_status(status);
  } else if (kind_ != Kind::kOperation || !active()) {
    set_empty_status(status);
    if (status != nullptr && !active()) status->MPI_ERROR = MPI_SUCCESS;
  } else {
    try {
      operation()->finish(status);
    } catch (const Error& error) {
      reject_on(operation()->scope(), error_class_of(error.cause()), "{}", error.what());
    }
  }
}

void RequestView::complete_any(MPI_Request& handle, MPI_Status* status) const {
  std::exception_ptr failure;
  try {
    inspect(status);
  } catch (...) {
    failure = std::current_exception();
  }
  if (operation() != nullptr && operation()->is_persistent()) {
    operation()->deactivate();
  } else {
    free(handle);
  }
  if (failure) std::rethrow_exception(failure);
}

void RequestView::cancel() const {
  if (kind_ == Kind::kPlain) engine().cancel(*request_);
  if (kind_ == Kind::kOperation) operation()->cancel();
}

void RequestView::free(MPI_Request& handle) const {
  const os::Ref<Operation> going(operation());
  handle = MPI_REQUEST_NULL;
  if (going && going->outlives_handle()) return;
  if (request_ != nullptr) engine().release(request_);
  if (going) going->free();
}

namespace {

RequestView existing(MPI_Request handle) {
  find_operation(handle, "request");
  return {handle, "request"};
}

void cancel(MPI_Request& request) { existing(request).cancel(); }
void request_free(MPI_Request& request) { existing(request).free(request); }

void start_named(MPI_Request request, const char* name) {
  Operation* operation = find_operation(request, name);
  if (operation == nullptr || !operation->is_persistent()) reject(MPI_ERR_REQUEST, "{} is not persistent", name);
  if (operation->active()) reject_on(operation->scope(), MPI_ERR_REQUEST, "{} is already active", name);
  try {
    operation->activate();
  } catch (const std::exception& error) {
    reject_on(operation->scope(), current_error_class(), "{}", error.what());
  }
}

void start(MPI_Request& request) { start_named(request, "request"); }
void start_all(int /*count*/, std::span<MPI_Request> requests) {
  for (MPI_Request request : requests) start_named(request, "an entry of array_of_requests");
}

// The program may free the handle before it completes the request, and still name it in MPI_Grequest_complete.
class GeneralizedRequest final : public Operation {
 public:
  GeneralizedRequest(MPI_Grequest_query_function* query, MPI_Grequest_free_function* on_free,
                     MPI_Grequest_cancel_function* on_cancel, void* state)
      : query_(query), free_(on_free), cancel_(on_cancel), state_(state) {}

  message::Request* start() override { return nullptr; }
  [[nodiscard]] bool done() const override { return (events_.load(std::memory_order_acquire) & kCompleted) != 0; }
  void finish(MPI_Status* status) override {
    MPI_Status ignored{};
    MPI_Status& filled = status == nullptr ? ignored : *status;
    set_empty_status(&filled);
    if (query_ != nullptr) check(query_(state_, &filled), "query_fn");
  }
  void cancel() override {
    if (cancel_ != nullptr) check(cancel_(state_, done() ? 1 : 0), "cancel_fn");
  }
  [[nodiscard]] bool outlives_handle() override { return (events_.fetch_or(kFreed) & kCompleted) == 0; }
  void free() override {
    if (free_ != nullptr) check(free_(state_), "free_fn");
  }
  // Returns whether the program has already freed the handle.
  bool complete() { return (events_.fetch_or(kCompleted) & kFreed) != 0; }

 private:
  static constexpr unsigned kCompleted = 1;
  static constexpr unsigned kFreed = 2;

  static void check(int code, const char* callback) {
    if (code != MPI_SUCCESS) reject(code, "the request's {} returned {}", callback, code);
  }

  MPI_Grequest_query_function* query_;
  MPI_Grequest_free_function* free_;
  MPI_Grequest_cancel_function* cancel_;
  void* state_;
  std::atomic<unsigned> events_{0};
};

void grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                    MPI_Grequest_cancel_function* cancel, void* state, MPI_Request& request) {
  require_running();
  request = nonblocking(os::make_ref<GeneralizedRequest>(query, free, cancel, state));
}

void grequest_complete(MPI_Request request) {
  const os::Ref<GeneralizedRequest> generalized(dynamic_cast<GeneralizedRequest*>(find_operation(request, "request")));
  if (!generalized) reject(MPI_ERR_REQUEST, "request is not a generalized request");
  if (generalized->complete()) existing(request).free(request);
  engine().wake(engine().self());  // this may be the thread's first call, which the engine has not noticed
}

void status_get_error(const MPI_Status& status, int& error) { error = status.MPI_ERROR; }
void status_get_source(const MPI_Status& status, int& source) { source = status.MPI_SOURCE; }
void status_get_tag(const MPI_Status& status, int& tag) { tag = status.MPI_TAG; }
void status_set_error(MPI_Status& status, int error) { status.MPI_ERROR = error; }
void status_set_source(MPI_Status& status, int source) { status.MPI_SOURCE = source; }
void status_set_tag(MPI_Status& status, int tag) { status.MPI_TAG = tag; }
void status_set_cancelled(MPI_Status& status, bool flag) { abi::set_status(status, abi::status_bytes(status), flag); }
void test_cancelled(const MPI_Status& status, int& flag) { flag = abi::status_cancelled(status) ? 1 : 0; }

}  // namespace
}  // namespace baton::mpi

#include "bindings/requests.inc"
