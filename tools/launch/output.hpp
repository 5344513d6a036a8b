#pragma once

#include <deque>
#include <string>
#include <vector>

#include "launch/poller.hpp"
#include "os/descriptor.hpp"

namespace baton::launch {

// Merges the ranks' output into the launcher's, a whole line at a time. It never blocks: when the reader is slow the
// ranks wait, and the launcher goes on watching them.
class Output {
 public:
  // The writing end of a pipe that leads to `destination`, where each line will start with `label`.
  os::Descriptor open_pipe(int destination, std::string label);

  void watch(Poller& poller);

  // Takes what is in the pipes now, and closes them.
  void close_pipes();

  // Writes as much as the reader takes without waiting.
  void write_ready();

  // Every pipe is closed and everything is written.
  [[nodiscard]] bool finished() const { return open_pipes_ == 0 && backlog_.empty(); }

  // The errno of the first write that failed, or 0.
  [[nodiscard]] int write_error() const { return write_error_; }

 private:
  struct Source {
    os::Descriptor pipe;
    int destination = -1;
    std::string label;
    std::string unfinished;        // a line whose end has not come
    os::Nanoseconds due = kNever;  // when to pass that on regardless
    bool mid_line = false;         // what was last passed on did not end a line
  };

  struct Piece {
    int destination = -1;
    std::string text;
    std::size_t written = 0;
  };

  void read_from(Source& source);
  void close_pipe(Source& source);
  void pass_on(Source& source, std::size_t count);

  std::vector<Source> sources_;
  int open_pipes_ = 0;
  std::deque<Piece> backlog_;  // one queue for both destinations, which may be the same file
  int write_error_ = 0;
};

}  // namespace baton::launch
