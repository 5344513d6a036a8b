#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>

#include "datatype/buffer.hpp"
#include "message/label.hpp"

namespace baton::message {
struct Request;
}

namespace baton::mpi {

// The buffer that the program attaches to the process, a communicator or a session for buffered sends. Only its size
// is used, as a budget: messages that cannot leave at once wait in memory of their own, so it never fragments.
class SendBuffer {
 public:
  SendBuffer() = default;
  SendBuffer(const SendBuffer&) = delete;
  SendBuffer& operator=(const SendBuffer&) = delete;
  ~SendBuffer();

  void attach(void* address, std::size_t size);
  // Waits for the messages to leave, and gives what attach() was given.
  void detach(void*& address, std::size_t& size);
  [[nodiscard]] bool attached() const;

  void send(const message::Label& label, const datatype::Buffer& buffer);
  // Names the messages buffered so far, for sent_up_to().
  [[nodiscard]] std::uint64_t mark() const;
  bool sent_up_to(std::uint64_t mark);
  void flush();

 private:
  struct Pending {
    message::Request* request;
    std::uint64_t number;
  };

  bool has_room(std::size_t bytes);
  void forget_sent(bool only_oldest);

  mutable std::mutex mutex_;
  bool attached_ = false;
  void* address_ = nullptr;
  std::size_t size_ = 0;
  std::size_t used_ = 0;
  std::uint64_t ever_pending_ = 0;
  std::list<Pending> pending_;
};

// The one of MPI_Buffer_attach.
SendBuffer& process_buffer();

}  // namespace baton::mpi
