// Partitioned communication. The two ends are matched once, by a header that the sender's initialisation sends and the
// receiver's receives. It names a context of their own, in which each of the sender's partitions is then one message,
// tagged with its number.
#include <algorithm>
#include <mutex>
#include <vector>

#include "api/mpi/arguments.hpp"
#include "api/mpi/transfer.hpp"

namespace baton::mpi {
namespace {

using datatype::Buffer;
using message::Request;
using message::Step;

struct Header {
  message::Context context = 0;
  std::uint64_t pieces = 0;
  std::uint64_t piece_bytes = 0;
};

// Bytes [offset, offset + bytes) of the stream, as far as it goes. With a layout, `offset` is where an item starts.
Buffer part_of(const Buffer& whole, std::size_t offset, std::size_t bytes) {
  if (offset >= whole.bytes || bytes == 0) return {};
  Buffer part = whole;
  part.bytes = std::min(bytes, whole.bytes - offset);
  const auto step = static_cast<std::ptrdiff_t>(whole.contiguous() ? offset : offset / whole.layout->size());
  part.base = datatype::displaced(whole.base, whole.contiguous() ? step : step * whole.layout->extent());
  return part;
}

// One round moves pieces, which are the sender's partitions. It goes on whenever the engine makes progress.
class Partitioned : public PersistentTransfer {
 public:
  Partitioned(const Buffer& buffer, int partitions, int rank, int tag, Comm& comm)
      : PersistentTransfer(buffer, rank, tag, comm), partitions_(partitions) {}

  Request* start() final {
    if (rank_ == MPI_PROC_NULL) return nullptr;
    {
      const std::lock_guard lock(mutex_);
      pieces_.clear();
      finished_ = 0;
      outcome_ = {.tag = tag_, .peer = comm().peer(rank_)};
      list_pieces();
    }
    Request* whole = engine().start_external();
    engine().add(os::make_ref<Round>(*this, *whole));
    return whole;
  }

  void cancel() final { reject_on(scope(), MPI_ERR_REQUEST, "a partitioned request cannot be cancelled"); }

  void check_partition(int partition) const {
    if (partition < 0 || partition >= partitions_) {
      reject_on(scope(), MPI_ERR_ARG, "there is no partition {}, because the request has {}", partition, partitions_);
    }
  }

 protected:
  struct Piece {
    enum class State : std::uint8_t { kHeld, kMoving, kFinished };
    State state = State::kHeld;
    Request* request = nullptr;  // while it moves
  };

  // The rest are called with mutex_ held.

  // Fills pieces_ for this round, unless it has; false if that is not possible yet.
  virtual bool list_pieces() = 0;
  virtual void landed(std::size_t /*piece*/, std::size_t /*bytes*/) {}

  bool has_finished(std::size_t index) {
    Piece& piece = pieces_[index];
    if (piece.state == Piece::State::kMoving && piece.request->done()) {
      const message::Outcome outcome = piece.request->outcome;
      engine().release(piece.request);
      piece = {Piece::State::kFinished};
      outcome_.bytes += outcome.bytes;
      if (outcome.error != Cause::kNone) outcome_.error = outcome.error;
      landed(index, outcome.bytes);
    }
    return piece.state == Piece::State::kFinished;
  }

  [[nodiscard]] message::Label header_label() const {
    return {message::twin_of(comm().context()), tag_, comm().peer(rank_)};
  }
  [[nodiscard]] message::Label label_of(const Header& header, std::size_t piece) const {
    return {header.context, static_cast<std::int32_t>(piece), comm().peer(rank_)};
  }
  [[nodiscard]] std::size_t partition_bytes() const { return partitions_ == 0 ? 0 : buffer_.bytes / partitions_; }

  const int partitions_;
  std::mutex mutex_;
  std::vector<Piece> pieces_;
  message::Outcome outcome_;

 private:
  class Round final : public message::Task {
   public:
    Round(Partitioned& transfer, Request& whole) : transfer_(&transfer), whole_(whole) {}

    Step advance(message::Effort /*effort*/) override {
      try {
        const Step step = transfer_->advance();
        if (step != Step::kFinished) return step;
        whole_.outcome = transfer_->outcome_;
      } catch (const Error& error) {
        whole_.note_failure(error);
      }
      engine().finish_external(whole_);
      return Step::kFinished;
    }

   private:
    os::Ref<Partitioned> transfer_;
    Request& whole_;
  };

  Step advance() {
    const std::lock_guard lock(mutex_);
    if (!list_pieces()) return Step::kIdle;
    while (finished_ < pieces_.size() && has_finished(finished_)) ++finished_;
    return finished_ == pieces_.size() ? Step::kFinished : Step::kIdle;
  }

  std::size_t finished_ = 0;  // all pieces before this one have
};

class PartitionedSend final : public Partitioned {
 public:
  PartitionedSend(const Buffer& buffer, int partitions, int rank, int tag, Comm& comm)
      : Partitioned(buffer, partitions, rank, tag, comm),
        header_{engine().fresh_context(), static_cast<std::uint64_t>(partitions), partition_bytes()} {
    if (rank == MPI_PROC_NULL) return;
    engine().release(start_send_of_copy(header_label(), datatype::host_bytes(&header_, sizeof header_)));
  }

  void send(int partition) {
    check_partition(partition);
    if (rank_ == MPI_PROC_NULL) return;
    const std::lock_guard lock(mutex_);
    Piece& piece = pieces_[partition];
    if (piece.state != Piece::State::kHeld) reject_on(scope(), MPI_ERR_ARG, "partition {} is ready already", partition);
    const message::Label label = label_of(header_, partition);
    const Buffer data = part_of(buffer_, partition * header_.piece_bytes, header_.piece_bytes);
    piece = engine().try_send(label, data) ? Piece{Piece::State::kFinished}
                                           : Piece{Piece::State::kMoving, engine().start_send(label, data)};
  }

 private:
  bool list_pieces() override {
    pieces_.resize(partitions_);
    return true;
  }

  const Header header_;
};

class PartitionedReceive final : public Partitioned {
 public:
  PartitionedReceive(const Buffer& buffer, int partitions, int rank, int tag, Comm& comm)
      : Partitioned(buffer, partitions, rank, tag, comm) {
    if (rank == MPI_ANY_SOURCE) reject(MPI_ERR_RANK, "source is MPI_ANY_SOURCE, which a partitioned receive forbids");
    if (rank == MPI_PROC_NULL) return;
    greeting_ = engine().start_receive(header_label(), datatype::host_bytes(&letter_->header, sizeof(Header)));
    greeting_->owner = letter_;
  }
  // The header is still taken if it comes later, or it would match the next receive.
  ~PartitionedReceive() override {
    if (greeting_ != nullptr) engine().release(greeting_);
  }

  bool has_arrived(int partition) {
    if (done()) return true;
    const std::lock_guard lock(mutex_);
    if (!list_pieces()) return false;
    // With no data, the same share of the pieces.
    const bool empty = header().piece_bytes == 0;
    const std::size_t each = empty ? partitions_ : header().piece_bytes;
    const std::size_t length = empty ? pieces_.size() : partition_bytes();
    const std::size_t end = std::min(((partition + 1) * length + each - 1) / each, pieces_.size());
    for (std::size_t piece = partition * length / each; piece < end; ++piece) {
      if (!has_finished(piece)) return false;
    }
    return true;
  }

  void finish(MPI_Status* status) override {
    if (request() == nullptr) return set_null_status(status);
    conclude_transfer(*request(), kForReceive, comm(), status);
  }

 private:
  struct Letter final : os::Counted {
    Header header;
  };

  [[nodiscard]] const Header& header() const { return letter_->header; }

  bool list_pieces() override {
    if (!greeting_->done()) return false;
    if (pieces_.size() == header().pieces) return true;
    const std::size_t each = header().piece_bytes;
    if (!buffer_.contiguous() && buffer_.bytes != 0 && each % buffer_.layout->size() != 0) stage_.resize(buffer_.bytes);
    const Buffer whole = stage_.empty() ? buffer_ : datatype::host_bytes(stage_.data(), stage_.size());
    pieces_.reserve(header().pieces);
    for (std::size_t piece = pieces_.size(); piece < header().pieces; ++piece) {
      Request* request = engine().start_receive(label_of(header(), piece), part_of(whole, piece * each, each));
      pieces_.push_back({Piece::State::kMoving, request});
    }
    return true;
  }

  void landed(std::size_t piece, std::size_t bytes) override {
    const std::size_t offset = piece * header().piece_bytes;
    if (!stage_.empty() && bytes != 0) datatype::unpack(std::span(stage_).subspan(offset, bytes), buffer_, offset);
  }

  os::Ref<Letter> letter_ = os::make_ref<Letter>();
  Request* greeting_ = nullptr;
  std::vector<std::byte> stage_;  // takes the pieces first, if they start in the middle of scattered items
};

template <class Transfer>
void partitioned_init(const void* address, int partitions, MPI_Count count, const Datatype& type, int rank, int tag,
                      Comm& comm, const Info* /*info*/, MPI_Request& handle) {
  MPI_Count items = 0;
  if (__builtin_mul_overflow(check_count(count, "count"), partitions, &items)) {
    reject(MPI_ERR_COUNT, "{} partitions of {} items are too many", partitions, count);
  }
  handle = persistent(os::make_ref<Transfer>(type.buffer(address, items), partitions, rank, tag, comm));
}

PartitionedSend& active_send(MPI_Request handle) {
  auto* send = dynamic_cast<PartitionedSend*>(find_operation(handle, "request"));
  if (send == nullptr) reject(MPI_ERR_REQUEST, "request is not a partitioned send");
  if (!send->active()) reject_on(send->scope(), MPI_ERR_REQUEST, "request has not been started");
  return *send;
}

// The last partition lets another thread complete the request and free it.
void pready_list(int /*length*/, std::span<const int> partitions, MPI_Request handle) {
  const os::Ref send(&active_send(handle));
  for (const int partition : partitions) send->send(partition);
  engine().wake_other_threads();
}

void pready(int partition, MPI_Request handle) { pready_list(1, {&partition, 1}, handle); }

void pready_range(int low, int high, MPI_Request handle) {
  const os::Ref send(&active_send(handle));
  if (low > high) reject_on(send->scope(), MPI_ERR_ARG, "partition_low is {}, but partition_high is {}", low, high);
  send->check_partition(high);
  for (int partition = low; partition <= high; ++partition) send->send(partition);
  engine().wake_other_threads();
}

void parrived(MPI_Request handle, int partition, int& flag) {
  flag = 1;
  if (handle == MPI_REQUEST_NULL) return;
  auto* receive = dynamic_cast<PartitionedReceive*>(find_operation(handle, "request"));
  if (receive == nullptr) reject(MPI_ERR_REQUEST, "request is not a partitioned receive");
  receive->check_partition(partition);
  flag = engine().test([&] { return receive->has_arrived(partition); }) ? 1 : 0;
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/partitioned.inc"
