#include "api/mpi/collective_call.hpp"

#include "api/mpi/request.hpp"

namespace baton::mpi {
namespace {

class CollectiveOperation final : public Operation {
 public:
  CollectiveOperation(Comm& comm, const Call& call, collective::Form form)
      : Operation(&comm), plan_(collective::plan(comm.team(), call, form)) {}

  message::Request* start() override { return plan_->start_or_leave_to_caller(); }
  [[nodiscard]] bool done() const override {
    return request() != nullptr ? request()->done() : !active() || plan_->test();
  }

  // Messages in flight may be writing into the plan.
  [[nodiscard]] bool outlives_handle() override {
    if (!done()) reject_on(scope(), MPI_ERR_REQUEST, "a collective operation cannot be freed while it is active");
    return false;
  }

  void finish(MPI_Status* status) override {
    set_empty_status(status);
    try {
      plan_->check();
    } catch (const Error& error) {
      reject_on(scope(), error_class_of(error.cause()), "{}", error.what());
    }
  }

  void cancel() override { reject_on(scope(), MPI_ERR_REQUEST, "a collective operation cannot be cancelled"); }

 private:
  os::Ref<collective::Plan> plan_;
};

}  // namespace

void launch(Comm& comm, const Call& call, MPI_Request& request) {
  request = nonblocking(os::make_ref<CollectiveOperation>(comm, call, collective::Form::kNonblocking));
}

void launch(Comm& comm, const Call& call, const Info* /*info*/, MPI_Request& request) {
  request = persistent(os::make_ref<CollectiveOperation>(comm, call, collective::Form::kPersistent));
}

MPI_Count count_at(const Integers& counts, int index) {
  const MPI_Count count = counts[index];
  if (count < 0) reject(MPI_ERR_COUNT, "{}[{}] is {}, but must not be negative", counts.name(), index, count);
  return count;
}

void reject_in_place(const char* name) {
  reject(MPI_ERR_BUFFER, "{} is MPI_IN_PLACE, which is not allowed here", name);
}

void reject_aliasing() { reject(MPI_ERR_BUFFER, "sendbuf and recvbuf are the same memory: use MPI_IN_PLACE instead"); }

Blocks UnevenBlocks::blocks(int count) {
  const bool sends = side_ == Side::kSend;
  if (in_place()) reject_in_place(sends ? "sendbuf" : "recvbuf");
  if (count == 0) return {};
  const Integers counts = counts_.first(count);
  const Integers displacements = displacements_.first(count);
  const char* const types_name = sends ? "sendtypes" : "recvtypes";
  if (typed_) check_pointer(types_, types_name);
  const Datatype* const common = typed_ ? nullptr : &check_committed(type_, sends ? "sendtype" : "recvtype");

  const Blocks blocks = list_.reserve(count);
  for (int i = 0; i < count; ++i) {
    const MPI_Count items = count_at(counts, i);
    if (items == 0) continue;  // its datatype may be anything
    const Datatype& type = typed_ ? check_committed(types_[i], types_name) : *common;
    const std::ptrdiff_t offset = typed_ ? displacements[i] : displacements[i] * type.extent();
    // Only a null address that stays below the first page is a mistake: others are displacements from MPI_BOTTOM.
    constexpr std::ptrdiff_t kFirstPage = 4096;
    const bool null = address_ == nullptr && offset + type.layout().data_bounds().lower < kFirstPage;
    list_[i] = type.buffer(null ? nullptr : datatype::displaced(address_, offset), items);
  }
  return blocks;
}

}  // namespace baton::mpi
