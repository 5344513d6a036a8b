#include "communicator/attach/tie.hpp"

#include <array>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <vector>

#include "bootstrap/job.hpp"
#include "os/local_socket.hpp"
#include "os/thread.hpp"

namespace baton::communicator {

struct Tie::End {
  void undo() noexcept {
    if (undone.exchange(true)) return;
    send(socket.get(), "", 1, MSG_NOSIGNAL);
    shutdown(socket.get(), SHUT_RDWR);
  }

  os::Descriptor socket;
  std::atomic<bool> undone{false};
};

namespace {

constinit std::mutex mutex;

// Never destroyed: exit handlers may still finalise.
std::vector<std::weak_ptr<Tie::End>>& ends() {
  static auto& list = *new std::vector<std::weak_ptr<Tie::End>>;
  return list;
}

void watch(const Tie::End& end, const std::function<int()>& await_status) {
  std::array<std::byte, 1> goodbye{};
  if (os::receive_packet(end.socket, goodbye, os::Blocking::kYes).size != 0 || end.undone) return;
  const int status = await_status ? await_status() : 0;
  std::fputs("baton: a job that this one is connected to has failed\n", stderr);
  bootstrap::abort_job(status != 0 ? status : 1);
}

}  // namespace

Tie::Tie(os::Descriptor socket, std::function<int()> await_status) : end_(std::make_shared<End>()) {
  end_->socket = std::move(socket);
  os::start_thread("baton-tie", [end = end_, status = std::move(await_status)] { watch(*end, status); }).detach();
  const std::lock_guard lock(mutex);
  std::erase_if(ends(), [](const auto& end) { return end.expired(); });
  ends().push_back(end_);
}

Tie::~Tie() { end_->undo(); }

void Tie::undo_all() {
  const std::lock_guard lock(mutex);
  for (const auto& entry : ends()) {
    if (const auto end = entry.lock()) end->undo();
  }
}

}  // namespace baton::communicator
