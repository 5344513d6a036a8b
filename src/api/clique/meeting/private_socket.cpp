#include "api/clique/meeting/private_socket.hpp"

#include <fcntl.h>
#include <pthread.h>

#include <mutex>
#include <set>
#include <utility>

namespace baton::clique {
namespace {

constinit std::mutex mutex;
constinit unsigned generation = 0;

std::set<int>& numbers();

// The numbers stay in use, because their owners may still close them.
void disown_all() {
  ++generation;
  const os::Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  for (const int number : numbers()) dup3(nothing.get(), number, O_CLOEXEC);
  mutex.unlock();
}

// Never destroyed: a hub's thread runs until the process ends.
std::set<int>& numbers() {
  static std::set<int>* const all = [] {
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, disown_all);
    return new std::set<int>;
  }();
  return *all;
}

}  // namespace

PrivateSocket::PrivateSocket(os::Descriptor socket) : socket_(std::move(socket)) {
  std::set<int>& all = numbers();
  const std::lock_guard lock(mutex);
  if (socket_) all.insert(get());
}

PrivateSocket::~PrivateSocket() {
  if (!socket_) return;
  const std::lock_guard lock(mutex);
  numbers().erase(get());
}

unsigned fork_generation() { return generation; }

}  // namespace baton::clique
