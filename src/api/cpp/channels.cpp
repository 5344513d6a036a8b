// Channels of the C++ API.
#include "api/cpp/boundary.hpp"
#include "api/mpi/transfer.hpp"
#include "channel/attachment.hpp"
#include "channel/bridge.hpp"

namespace baton::entry {
namespace {

channel::Attachment& inner(Attachment* attachment) { return *reinterpret_cast<channel::Attachment*>(attachment); }

message::Label label_of_bridge(MPI_Comm handle, int rank, const char* role, int tag) {
  const auto& comm = mpi::resolve<mpi::Comm>(handle, "comm");
  mpi::check_tag(tag, "tag");
  if (mpi::check_destination(rank, comm, role) == MPI_PROC_NULL) {
    mpi::reject(MPI_ERR_RANK, "{} is kNobody, but a bridge needs a rank at each end", role);
  }
  if (rank == comm.rank() && !comm.inter()) mpi::reject(MPI_ERR_RANK, "{} is this rank, but a bridge joins two", role);
  return mpi::send_label(rank, tag, comm);
}

}  // namespace

int baton_channel_open(const char* name, const Blueprint* blueprint, std::int64_t timeout, Attachment** result) {
  return guarded("baton::Channel", [&] {
    std::optional<channel::Blueprint> wanted;
    if (blueprint != nullptr) {
      wanted.emplace(blueprint->frame_bytes, blueprint->frames, std::span(blueprint->stages, blueprint->stage_count),
                     blueprint->drops_oldest, blueprint->huge_pages);
    }
    const auto attachment = os::make_ref<channel::Attachment>(name, wanted ? &*wanted : nullptr, timeout);
    attachment->retain();
    *result = reinterpret_cast<Attachment*>(attachment.get());
  });
}

void baton_channel_retain(Attachment* attachment) { inner(attachment).retain(); }
void baton_channel_release(Attachment* attachment) { inner(attachment).release(); }
void baton_channel_poll(Attachment* attachment, std::int64_t time) { inner(attachment).set_polling(time); }

int baton_channel_stage(Attachment* attachment, const char* name, int* stage) {
  return guarded("baton::stage", [&] { *stage = inner(attachment).table().blueprint().stage_named(name); });
}

int baton_channel_route(Attachment* attachment, const char* const* stages, std::size_t count) {
  return guarded("baton::set_route", [&] {
    channel::Table& table = inner(attachment).table();
    table.set_route(table.blueprint().route_through({stages, count}));
  });
}

int baton_channel_finish(Attachment* attachment) {
  return guarded("baton::finish", [&] { inner(attachment).table().finish(); });
}

int baton_channel_receive(Attachment* attachment, MPI_Comm comm, int source, int tag, std::uint64_t* count) {
  return guarded("baton::receive_from", [&] {
    *count = channel::receive_frames(inner(attachment), mpi::engine(), label_of_bridge(comm, source, "source", tag));
  });
}

int baton_stage_send(Attachment* attachment, int stage, MPI_Comm comm, int destination, int tag, std::uint64_t* count) {
  return guarded("baton::send_to", [&] {
    const message::Label label = label_of_bridge(comm, destination, "destination", tag);
    *count = channel::send_frames(inner(attachment), stage, mpi::engine(), label);
  });
}

int baton_stage_take(Attachment* attachment, int stage, std::int64_t timeout, Loan* loan) {
  const bool is_new = stage == channel::kSource;
  return guarded(is_new ? "baton::acquire" : "baton::take", [&] {
    channel::Attachment& own = inner(attachment);
    const std::optional<int> frame = own.take(stage, timeout);
    if (!frame) return;
    own.retain();
    const std::size_t capacity = own.table().blueprint().frame_bytes;
    const channel::Label label = is_new ? channel::Label{capacity, 0, 0} : own.table().label(*frame);
    *loan = {attachment, *frame, own.data(*frame), capacity, label.bytes, label.tag, label.number};
  });
}

int baton_stage_survey(Attachment* attachment, int stage, Survey* survey) {
  return guarded("baton::tally", [&] {
    const channel::Table& table = inner(attachment).table();
    const auto [waiting, held, dropped, lost] = table.tally(stage);
    *survey = {{waiting, held, dropped, lost}, table.sent(), table.has_ended(stage)};
  });
}

int baton_frame_pass(Loan* loan) {
  return guarded("baton::pass", [&] {
    if (loan->attachment == nullptr) mpi::reject(MPI_ERR_ARG, "the frame has been passed on or moved from");
    channel::Attachment& own = inner(loan->attachment);
    own.table().pass(loan->frame, loan->bytes, loan->tag);
    *loan = {};
    own.release();
  });
}

void baton_frame_release(const Loan* loan) {
  channel::Attachment& own = inner(loan->attachment);
  if (!own.is_inherited()) own.table().release(loan->frame);
  own.release();
}

}  // namespace baton::entry
