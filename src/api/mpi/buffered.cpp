// Buffered sends.
#include "api/mpi/arguments.hpp"
#include "api/mpi/send_buffer.hpp"
#include "api/mpi/transfer.hpp"

namespace baton::mpi {

SendBuffer::~SendBuffer() {
  for (const Pending& pending : pending_) engine().release(pending.request);
}

void SendBuffer::attach(void* address, std::size_t size) {
  const std::lock_guard lock(mutex_);
  if (attached_) reject(MPI_ERR_BUFFER, "a buffer is already attached");
  if (address == nullptr && size != 0) reject(MPI_ERR_BUFFER, "buffer is null");
  attached_ = true;
  address_ = address;
  size_ = size;
}

void SendBuffer::detach(void*& address, std::size_t& size) {
  flush();
  const std::lock_guard lock(mutex_);
  address = std::exchange(address_, nullptr);
  size = std::exchange(size_, 0);
  attached_ = false;
}

bool SendBuffer::attached() const {
  const std::lock_guard lock(mutex_);
  return attached_;
}

void SendBuffer::send(const message::Label& label, const datatype::Buffer& buffer) {
  const auto fits = [&] {
    const std::lock_guard lock(mutex_);
    if (!attached_) reject(MPI_ERR_BUFFER, "no buffer is attached");
    return has_room(buffer.bytes);
  };
  while (!fits()) {
    if (engine().poll()) continue;
    reject(MPI_ERR_BUFFER, "the message's {} bytes do not fit in what is free of the attached buffer", buffer.bytes);
  }
  if (engine().try_send(label, buffer)) return;
  message::Request* request = start_send_of_copy(label, buffer);
  const std::lock_guard lock(mutex_);
  pending_.push_back({request, ever_pending_++});
  used_ += buffer.bytes;
}

bool SendBuffer::has_room(std::size_t bytes) {
  forget_sent(true);
  if (address_ == MPI_BUFFER_AUTOMATIC) return true;
  if (used_ + bytes > size_) forget_sent(false);
  return used_ + bytes <= size_;
}

void SendBuffer::forget_sent(bool only_oldest) {
  for (auto pending = pending_.begin(); pending != pending_.end();) {
    if (pending->request->done()) {
      used_ -= pending->request->buffer.bytes;
      engine().release(pending->request);
      pending = pending_.erase(pending);
    } else if (only_oldest) {
      return;
    } else {
      ++pending;
    }
  }
}

std::uint64_t SendBuffer::mark() const {
  const std::lock_guard lock(mutex_);
  return ever_pending_;
}

bool SendBuffer::sent_up_to(std::uint64_t mark) {
  const std::lock_guard lock(mutex_);
  forget_sent(true);
  return pending_.empty() || pending_.front().number >= mark;
}

void SendBuffer::flush() {
  engine().wait_until([this, until = mark()] { return sent_up_to(until); });
}

SendBuffer& process_buffer() {
  require_running();
  static auto& buffer = *new SendBuffer;  // never destroyed, like the engine
  return buffer;
}

namespace {

using datatype::Buffer;

SendBuffer& buffer_for(Comm& comm) {
  if (comm.send_buffer.attached()) return comm.send_buffer;
  return comm.session && comm.session->send_buffer.attached() ? comm.session->send_buffer : process_buffer();
}

void bsend(const Buffer& buffer, int destination, int tag, Comm& comm) {
  if (destination == MPI_PROC_NULL) return;
  buffer_for(comm).send(send_label(destination, tag, comm), buffer);
}

void ibsend(const Buffer& buffer, int destination, int tag, Comm& comm, MPI_Request& handle) {
  bsend(buffer, destination, tag, comm);
  handle = request_handle(kFinishedSend);
}

class PersistentBufferedSend final : public PersistentTransfer {
 public:
  using PersistentTransfer::PersistentTransfer;

  message::Request* start() override {
    bsend(buffer_, rank_, tag_, comm());
    return nullptr;
  }
};

void bsend_init(const Buffer& buffer, int destination, int tag, Comm& comm, MPI_Request& handle) {
  handle = persistent(os::make_ref<PersistentBufferedSend>(buffer, destination, tag, comm));
}

class Flush final : public Operation {
 public:
  // `owner` keeps the buffer alive.
  Flush(SendBuffer& buffer, ErrorScope* owner) : Operation(owner), buffer_(buffer), mark_(buffer.mark()) {}

  message::Request* start() override { return nullptr; }
  [[nodiscard]] bool done() const override { return buffer_.sent_up_to(mark_); }

 private:
  SendBuffer& buffer_;
  std::uint64_t mark_;
};

template <class Size>
void detach_from(SendBuffer& buffer, void*& address, Size& size) {
  std::size_t bytes = 0;
  buffer.detach(address, bytes);
  size = std::in_range<Size>(bytes) ? static_cast<Size>(bytes) : MPI_UNDEFINED;
}

std::size_t check_size(const void* address, MPI_Count size) {
  return address == MPI_BUFFER_AUTOMATIC ? 0 : check_count(size, "size");
}

void attach(void* address, MPI_Count size) { process_buffer().attach(address, check_size(address, size)); }
void detach(void*& address, auto& size) { detach_from(process_buffer(), address, size); }
void flush() { process_buffer().flush(); }
void iflush(MPI_Request& handle) { handle = nonblocking(os::make_ref<Flush>(process_buffer(), nullptr)); }

void attach_to(auto& owner, void* address, MPI_Count size) {
  owner.send_buffer.attach(address, check_size(address, size));
}
void detach_from_owner(auto& owner, void*& address, auto& size) { detach_from(owner.send_buffer, address, size); }
void flush_of(auto& owner) { owner.send_buffer.flush(); }
void iflush_of(auto& owner, MPI_Request& handle) {
  handle = nonblocking(os::make_ref<Flush>(owner.send_buffer, &owner));
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/buffered.inc"
