// Queries about GPUs, and calls that take effect when a CUDA stream reaches them.
#include <charconv>
#include <cstring>

#include "api/mpi/arguments.hpp"
#include "api/mpi/errhandler.hpp"
#include "api/mpi/op.hpp"
#include "api/mpi/transfer.hpp"
#include "communicator/construction.hpp"
#include "datatype/device_array.hpp"
#include "memory/cuda/copy.hpp"
#include "memory/cuda/ordered_work.hpp"

namespace baton::mpi {
namespace {

namespace cuda = memory::cuda;
using datatype::Buffer;
using Batch = cuda::OrderedWork::Batch;

int query_cuda_support() { return memory::devices_enabled() ? 1 : 0; }
int query_other_support() { return 0; }

void gpu_query_support(int type, int& supported) {
  if (type != MPIX_GPU_SUPPORT_CUDA && type != MPIX_GPU_SUPPORT_ZE && type != MPIX_GPU_SUPPORT_HIP) {
    reject(MPI_ERR_ARG, "gpu_type is {}, which is none of the MPIX_GPU_SUPPORT constants", type);
  }
  supported = type == MPIX_GPU_SUPPORT_CUDA ? query_cuda_support() : query_other_support();
}

// ---- Streams

class Stream final : public os::Counted {
 public:
  // Null unless it stands for a CUDA stream.
  std::unique_ptr<cuda::OrderedWork> work;
  cuda::StreamHandle cuda_stream = nullptr;
  MPIX_Stream handle = MPIX_STREAM_NULL;

  [[nodiscard]] Batch batch() const { return {*work, cuda_stream}; }

  // Runs `task` when the CUDA stream gets here. If it fails and errors are not fatal, the next call on this stream
  // reports that: the program's handler may not run on the stream's thread.
  template <class Task>
  void start(Batch& batch, const char* call, const Comm& comm, Task task) {
    const os::Ref<Errhandler> handler = comm.errhandler();
    batch.start([this, call, fatal = !handler || handler->fatal(), task] {
      try {
        task();
      } catch (const std::exception& error) {
        if (fatal) report(call);
        const std::lock_guard guard(mutex_);
        if (!failure_) failure_.emplace(current_error_class(), fmt::format("an earlier {}: {}", call, error.what()));
      }
    });
  }

  void throw_earlier_failure() {
    const std::lock_guard guard(mutex_);
    if (failure_) throw *std::exchange(failure_, std::nullopt);
  }

 private:
  std::mutex mutex_;
  std::optional<Failure> failure_;
};

constexpr HandleBits kFirstStream = 0xfc000000;
constinit IndexTable streams;

// Null for MPIX_STREAM_NULL.
Stream* find_stream(MPIX_Stream handle) {
  if (handle == MPIX_STREAM_NULL) return nullptr;
  os::Counted* found = streams.find(bits_of(handle) - kFirstStream);
  if (found == nullptr)
    reject(MPI_ERR_ARG, "stream is {:#x}, which is not a stream or has been freed", bits_of(handle));
  return static_cast<Stream*>(found);
}

void info_set_hex(Info& info, std::string_view key, const void* value, int size) {
  if (size >= MPI_MAX_INFO_VAL / 2) reject(MPI_ERR_INFO_VALUE, "value_size is {}, which is too long", size);
  std::string text;
  for (const unsigned char byte : check_array(static_cast<const unsigned char*>(value), size, "value")) {
    text += fmt::format("{:02x}", byte);
  }
  info.set(key, text);
}

cuda::StreamHandle parse_stream(std::string_view text) {
  std::array<unsigned char, sizeof(void*)> bytes{};
  bool valid = text.size() == 2 * bytes.size();
  for (std::size_t index = 0; valid && index < bytes.size(); ++index) {
    const char* digits = text.data() + 2 * index;
    valid = std::from_chars(digits, digits + 2, bytes[index], 16).ptr == digits + 2;
  }
  if (!valid) reject(MPI_ERR_INFO_VALUE, "the info key value is '{}', not a cudaStream_t from MPIX_Info_set_hex", text);
  return std::bit_cast<cuda::StreamHandle>(bytes);
}

void stream_create(const Info* info, MPIX_Stream& handle) {
  require_running();
  const auto stream = os::make_ref<Stream>();
  if (const std::optional<std::string> type = info != nullptr ? info->get("type") : std::nullopt) {
    if (*type != "cudaStream_t") reject(MPI_ERR_INFO_VALUE, "the info key type is '{}', not cudaStream_t", *type);
    stream->cuda_stream = parse_stream(info->get("value").value_or(""));
    cuda::ContextHandle context = nullptr;
    cuda::check(cuda::driver().stream_context(stream->cuda_stream, &context), "finding the context of the CUDA stream");
    stream->work = std::make_unique<cuda::OrderedWork>(cuda::Context::of(context));
  }
  handle = stream->handle = from_bits<MPIX_Stream>(kFirstStream + streams.add(*stream));
}

// Communicators that still name it keep the object, but can no longer queue on it.
void stream_free(MPIX_Stream& handle) {
  const os::Ref<Stream> stream(find_stream(handle));
  if (!stream) reject(MPI_ERR_ARG, "stream is MPIX_STREAM_NULL");
  streams.remove(bits_of(handle) - kFirstStream);
  handle = stream->handle = MPIX_STREAM_NULL;
  if (const auto work = std::move(stream->work)) work->finish();
  stream->throw_earlier_failure();
}

void stream_comm_create(Comm& parent, MPIX_Stream handle, MPI_Comm& result) {
  const os::Ref<os::Counted> stream(find_stream(handle));
  result = publish(communicator::duplicate(parent, "MPIX_Stream_comm_create"), parent);
  handles<Comm>.find(result)->stream = stream;
}

void comm_get_stream(const Comm& comm, int index, MPIX_Stream& handle) {
  handle = comm.stream && index == 0 ? static_cast<Stream&>(*comm.stream).handle : MPIX_STREAM_NULL;
}

void stream_progress(MPIX_Stream handle) {
  require_running();
  engine().poll();
  if (Stream* stream = find_stream(handle)) stream->throw_earlier_failure();
}

void require_own_thread(MPIX_Stream handle) {
  const Stream* stream = find_stream(handle);
  if (stream == nullptr || !stream->work) {
    reject(MPI_ERR_UNSUPPORTED_OPERATION, "stream is not a CUDA stream, and only those have a progress thread");
  }
}

Stream& stream_of(const Comm& comm) {
  auto* stream = static_cast<Stream*>(comm.stream.get());
  if (stream == nullptr || !stream->work) {
    reject(MPI_ERR_COMM, "comm has no CUDA stream: make one that has with MPIX_Stream_comm_create");
  }
  stream->throw_earlier_failure();
  return *stream;
}

// ---- Calls on a stream

// A buffer as the stream's thread sees it: device data is replaced by a packed copy, which the stream makes. Even a
// buffer that is only written is copied out, since a message may fill just a part of it.
class Staged {
 public:
  Staged(Batch& batch, const Buffer& buffer) : program_(buffer), layout_(buffer.layout) {
    if (buffer.kind == memory::Kind::kHost || buffer.bytes == 0) return;
    cuda::Context& context = batch.context();
    const cuda::Current current(context);
    device_ = datatype::device_array(buffer);
    if (device_->context != &context) fail(Cause::kBuffer, "the buffer is not in the CUDA context of the stream");
    copy_ = std::make_shared<cuda::Block>(context.pinned().take(buffer.bytes));
    enqueue_copy(batch, cuda::Cursor::at(copy_->data()), {device_->view});
  }

  [[nodiscard]] Buffer on_host() const {
    return device_ ? datatype::host_bytes(copy_->data(), program_.bytes) : program_;
  }
  void copy_back_in(Batch& batch) const {
    if (device_) enqueue_copy(batch, {device_->view}, cuda::Cursor::at(copy_->data()));
  }
  void copy_back_now() const {
    if (device_) datatype::copy(on_host(), program_, program_.bytes);
  }

 private:
  void enqueue_copy(Batch& batch, const cuda::Cursor& to, const cuda::Cursor& from) const {
    batch.keep(copy_);
    batch.keep(device_->tree);
    const cuda::Current current(batch.context());
    cuda::enqueue_copy(batch.context(), batch.stream(), to, from, program_.bytes);
  }

  Buffer program_;
  datatype::LayoutRef layout_;
  std::optional<cuda::Array> device_;
  std::shared_ptr<cuda::Block> copy_;
};

// A send or receive that the stream starts. Either the stream or the program may wait for it.
class Enqueued final : public Operation {
 public:
  Enqueued(Batch& batch, RequestUse use, const Buffer& buffer, int rank, int tag, Comm& comm)
      : Operation(&comm), use_(use), rank_(rank), tag_(tag), staged_(batch, buffer) {}
  ~Enqueued() override {
    if (transfer_ != nullptr) engine().release(transfer_);
  }

  [[nodiscard]] Comm& comm() const { return static_cast<Comm&>(*scope()); }

  // These two run on the stream's thread, and again at each launch of a graph.
  void begin() {
    if (transfer_ != nullptr) engine().release(std::exchange(transfer_, nullptr));
    if (rank_ != MPI_PROC_NULL) {
      transfer_ = use_ == kForSend ? engine().start_send(send_label(rank_, tag_, comm()), staged_.on_host())
                                   : engine().start_receive(receive_label(rank_, tag_, comm()), staged_.on_host());
    }
    begun_.store(true, std::memory_order_release);
    engine().wake_other_threads();
  }
  void await(MPI_Status* status) {
    engine().wait_until([&] { return done(); });
    conclude(status);
  }

  void copy_back_in(Batch& batch) const {
    if (use_ == kForReceive) staged_.copy_back_in(batch);
  }

  void enqueue_wait(MPI_Status* status) {
    Stream& stream = stream_of(comm());
    Batch batch = stream.batch();
    stream.start(batch, "MPIX_Wait_enqueue", comm(), [self = os::Ref(this), status] { self->await(status); });
    awaited_ = true;
    batch.await();
    copy_back_in(batch);
  }

  message::Request* start() override { return nullptr; }
  [[nodiscard]] bool done() const override {
    return begun_.load(std::memory_order_acquire) && (transfer_ == nullptr || transfer_->done());
  }
  void finish(MPI_Status* status) override {
    if (!std::exchange(awaited_, true) && use_ == kForReceive) staged_.copy_back_now();
    conclude(status);
  }
  // Freeing the request early would free the copy of the data under the transfer, so the stream waits for it.
  void free() override {
    if (!awaited_) enqueue_wait(nullptr);
  }

 private:
  void conclude(MPI_Status* status) const {
    if (transfer_ != nullptr) return conclude_transfer(*transfer_, use_, comm(), status);
    use_ == kForSend ? set_empty_status(status) : set_null_status(status);
  }

  RequestUse use_;
  int rank_;
  int tag_;
  Staged staged_;
  message::Request* transfer_ = nullptr;
  std::atomic<bool> begun_{false};
  bool awaited_ = false;
};

void enqueue_whole(const char* call, RequestUse use, const Buffer& buffer, int rank, int tag, Comm& comm,
                   MPI_Status* status) {
  Stream& stream = stream_of(comm);
  Batch batch = stream.batch();
  const auto transfer = os::make_ref<Enqueued>(batch, use, buffer, rank, tag, comm);
  stream.start(batch, call, comm, [transfer, status] {
    transfer->begin();
    transfer->await(status);
  });
  batch.await();
  transfer->copy_back_in(batch);
}

MPI_Request enqueue_start(const char* call, RequestUse use, const Buffer& buffer, int rank, int tag, Comm& comm) {
  Stream& stream = stream_of(comm);
  Batch batch = stream.batch();
  const auto transfer = os::make_ref<Enqueued>(batch, use, buffer, rank, tag, comm);
  stream.start(batch, call, comm, [transfer] { transfer->begin(); });
  return nonblocking(transfer);
}

void send_enqueue(const Buffer& buffer, int destination, int tag, Comm& comm) {
  enqueue_whole("MPIX_Send_enqueue", kForSend, buffer, destination, tag, comm, nullptr);
}

void receive_enqueue(const Buffer& buffer, int source, int tag, Comm& comm, MPI_Status* status) {
  enqueue_whole("MPIX_Recv_enqueue", kForReceive, buffer, source, tag, comm, status);
}

void isend_enqueue(const Buffer& buffer, int destination, int tag, Comm& comm, MPI_Request& request) {
  request = enqueue_start("MPIX_Isend_enqueue", kForSend, buffer, destination, tag, comm);
}

void ireceive_enqueue(const Buffer& buffer, int source, int tag, Comm& comm, MPI_Request& request) {
  request = enqueue_start("MPIX_Irecv_enqueue", kForReceive, buffer, source, tag, comm);
}

void wait_enqueue(MPI_Request& request, MPI_Status* status) {
  if (request == MPI_REQUEST_NULL) return set_empty_status(status);
  const os::Ref<Enqueued> transfer(dynamic_cast<Enqueued*>(find_operation(request, "request")));
  if (!transfer) reject(MPI_ERR_REQUEST, "request is not from MPIX_Isend_enqueue or MPIX_Irecv_enqueue");
  transfer->enqueue_wait(status);
  RequestView(request, "request").free(request);
}

void wait_all_enqueue(int /*count*/, std::span<MPI_Request> requests, MPI_Status* statuses) {
  for (MPI_Request& request : requests) wait_enqueue(request, statuses != nullptr ? statuses++ : nullptr);
}

void allreduce_enqueue(const void* in, void* out, MPI_Count count, const Datatype& type, const Op& op, Comm& comm) {
  struct Arguments {
    os::Ref<Comm> comm;
    Reducer reducer;
    Staged out;
    std::optional<Staged> in;
  };
  Stream& stream = stream_of(comm);
  Batch batch = stream.batch();
  const auto arguments = std::make_shared<Arguments>(
      Arguments{os::Ref(&comm), Reducer(op, type), Staged(batch, type.buffer(out, count)), std::nullopt});
  if (in != MPI_IN_PLACE) arguments->in.emplace(batch, type.buffer(in, count));
  stream.start(batch, "MPIX_Allreduce_enqueue", comm, [arguments] {
    collective::run(arguments->comm->team(), {.name = "MPIX_Allreduce_enqueue",
                                              .pattern = collective::Pattern::kAllreduce,
                                              .in_place = !arguments->in,
                                              .in = (arguments->in ? *arguments->in : arguments->out).on_host(),
                                              .out = arguments->out.on_host(),
                                              .reduction = &arguments->reducer.reduction()});
  });
  batch.await();
  arguments->out.copy_back_in(batch);
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/streams.inc"
