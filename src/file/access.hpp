// One read or write of a file, independent or collective, blocking or not.
#pragma once

#include <optional>

#include "file/file.hpp"
#include "file/routine.hpp"
#include "file/stream.hpp"
#include "memory/device/route.hpp"
#include "message/progress.hpp"

namespace baton::message {
struct Request;
}

namespace baton::file {

class Sieve;
struct Summary;

// Make one with os::make_ref, and call run() or start() once.
class Access final : public message::Task {
 public:
  // The data is at `position` in the file's view. A collective access has the name of its call.
  Access(File& file, Direction direction, Offset position, Stream stream, std::optional<collective::Name> collective);

  // Returns when it has finished.
  void run();
  // The caller releases the request.
  message::Request* start();

  // Once it has finished: the bytes of the file that it read or wrote. Throws if it failed.
  [[nodiscard]] std::size_t result() const;

 private:
  message::Step advance(message::Effort effort) override;
  void note_end();

  Routine perform(Pace pace);
  Routine move_alone(Sieve& sieve, Cursor& cursor, const Summary& part);
  // If the buffer is in device memory.
  void note_staging(memory::device::Route route);
  Routine gather_summaries(const Summary& mine, std::span<Summary> all, Pace pace);
  [[nodiscard]] Summary summarise() const;
  [[nodiscard]] const Tactics& tactics() const {
    return direction_ == Direction::kRead ? hints_.reading : hints_.writing;
  }

  os::Ref<File> file_;
  Hints hints_;
  Direction direction_;
  Offset position_;
  Stream stream_;
  std::optional<collective::Name> collective_;
  Pause pause_;
  std::optional<Routine> routine_;
  message::Request* request_ = nullptr;
};

}  // namespace baton::file
