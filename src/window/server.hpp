// The target's side of accesses that travel as messages.
#pragma once

#include <memory>
#include <mutex>

#include "os/counted.hpp"

namespace baton::message {
class Engine;
}

namespace baton::window {

class Window;

// Carries out the orders for all of a process's windows: whenever the engine makes progress, and on a thread of its
// own while the program computes. With no window to serve it costs nothing, and has no thread. Thread-safe.
class Server {
 public:
  explicit Server(message::Engine& engine);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  // Call before any origin may send the window an order. Adding it again does nothing.
  void add(Window& window);
  // Call when all of its orders have been answered.
  void remove(const Window& window);

 private:
  class Desk;
  class Clerk;

  message::Engine& engine_;
  std::mutex mutex_;
  os::Ref<Desk> desk_;
  std::unique_ptr<Clerk> clerk_;
};

}  // namespace baton::window
