#include "launch/output.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "os/error.hpp"

namespace baton::launch {
namespace {

// A prompt or a progress bar has no end of line, and must still appear.
constexpr os::Nanoseconds kPatience = 200 * os::kMillisecond;
constexpr std::size_t kLongestLine = 1 << 20;

int bytes_waiting(const os::Descriptor& pipe) {
  int count = 0;
  ioctl(pipe.get(), FIONREAD, &count);
  return count;
}

bool is_writable(int descriptor) {
  pollfd query{descriptor, POLLOUT, 0};
  return poll(&query, 1, 0) > 0;
}

}  // namespace

os::Descriptor Output::open_pipe(int destination, std::string label) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_with_errno("cannot make a pipe for a rank's output");
  Source& source = sources_.emplace_back();
  source.pipe = os::Descriptor(ends[0]);
  source.destination = destination;
  source.label = std::move(label);
  ++open_pipes_;
  return os::Descriptor(ends[1]);
}

void Output::watch(Poller& poller) {
  if (backlog_.empty()) {
    const os::Nanoseconds now = os::now();
    for (Source& source : sources_) {
      if (source.due <= now && bytes_waiting(source.pipe) == 0) pass_on(source, source.unfinished.size());
    }
  }
  if (!backlog_.empty()) {
    poller.when_writable(backlog_.front().destination, [this] { write_ready(); });
    return;
  }
  for (Source& source : sources_) {
    if (!source.pipe) continue;
    poller.wake_at(source.due);
    poller.when_readable(source.pipe.get(), [this, &source] { read_from(source); });
  }
}

// The pipe is readable, so if it holds nothing it has no writer left.
void Output::read_from(Source& source) {
  const std::size_t waiting = bytes_waiting(source.pipe);
  const std::size_t held = source.unfinished.size();
  source.unfinished.resize(held + waiting);
  const ssize_t count = waiting == 0 ? 0 : read(source.pipe.get(), source.unfinished.data() + held, waiting);
  source.unfinished.resize(held + std::max<ssize_t>(count, 0));
  if (count <= 0) return close_pipe(source);

  const std::size_t last_end = std::string_view(source.unfinished).substr(held).rfind('\n');
  if (last_end != std::string_view::npos) pass_on(source, held + last_end + 1);
  if (source.unfinished.size() >= kLongestLine) pass_on(source, source.unfinished.size());
  if (!source.unfinished.empty()) source.due = std::min(source.due, os::now() + kPatience);
}

void Output::close_pipe(Source& source) {
  if (!source.pipe) return;
  pass_on(source, source.unfinished.size());
  source.pipe = {};
  --open_pipes_;
}

void Output::close_pipes() {
  for (Source& source : sources_) {
    if (source.pipe) read_from(source);
    close_pipe(source);
  }
}

void Output::pass_on(Source& source, std::size_t count) {
  source.due = kNever;
  if (count == 0) return;
  std::string text;
  for (std::string_view rest(source.unfinished.data(), count); !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    if (!source.mid_line) text += source.label;
    text += line;
    source.mid_line = !line.ends_with('\n');
    rest.remove_prefix(line.size());
  }
  source.unfinished.erase(0, count);
  backlog_.push_back({source.destination, std::move(text)});
}

// The destinations are shared with other processes, so they stay blocking; a writable pipe takes PIPE_BUF at once.
void Output::write_ready() {
  while (!backlog_.empty() && is_writable(backlog_.front().destination)) {
    Piece& piece = backlog_.front();
    const std::string_view part = std::string_view(piece.text).substr(piece.written, PIPE_BUF);
    const ssize_t count = write(piece.destination, part.data(), part.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count < 0 && write_error_ == 0) write_error_ = errno;
    piece.written = count < 0 ? piece.text.size() : piece.written + count;
    if (piece.written == piece.text.size()) backlog_.pop_front();
  }
}

}  // namespace baton::launch
