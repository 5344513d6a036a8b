#include "trace/link.hpp"

#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <memory>

#include "os/error.hpp"
#include "os/library_root.hpp"
#include "os/local_socket.hpp"
#include "os/text.hpp"
#include "trace/recorder.hpp"

namespace baton::trace {

// Open until the process ends, which is how the scribe learns of that.
struct Link {
  os::Descriptor socket;
  std::atomic<Link*> next{nullptr};
};

namespace {

Link& first_link() {
  static auto& first = *new Link;
  return first;
}

constinit thread_local Link* chosen_link = nullptr;

os::Descriptor& link() { return (chosen_link != nullptr ? *chosen_link : first_link()).socket; }

std::atomic<bool> scribe_lost{false};

void lose_scribe() {
  if (!scribe_lost.exchange(true)) std::fputs("baton: the trace's scribe has gone, so the trace ends here\n", stderr);
}

bool send_record(RecordType type, const FieldWriter& fields, const os::Descriptor& attached) {
  const std::string packet = static_cast<char>(type) + fields.bytes();
  const auto bytes = std::as_bytes(std::span(packet));
  return attached ? os::send_packet(link(), bytes, {attached.get()}) : os::send_packet(link(), bytes);
}

bool await_answer() {
  std::byte answer{};
  return os::receive_packet(link(), {&answer, 1}, os::Blocking::kYes).state == os::Received::State::kPacket;
}

// The command returns once a scribe is listening, and leaves it in the background. The destination may hold a token, so
// it travels in the environment.
void start_scribe(const std::string& destination) {
  std::string program = os::library_root() + "/libexec/baton-commands";
  std::string command = "scribe";
  std::string variable = fmt::format("{}={}", kDestinationVariable, destination);
  std::vector<char*> environment{variable.data()};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("BATON_TRACE_") || text.starts_with("LD_LIBRARY_PATH=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  const std::array<char*, 3> arguments{program.data(), command.data(), nullptr};
  pid_t child = 0;
  errno = posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(), environment.data());
  if (errno != 0) fail_with_errno("cannot run " + program);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status != 0) fail(Cause::kSystem, "cannot record the trace that {} asks for", kDestinationVariable);
}

// After the program's own exit handlers. The scribe may not outlive the job, so it has to finish first.
[[gnu::destructor]] void wait_until_stored() {
  if (!on()) return;
  for (chosen_link = &first_link(); chosen_link != nullptr; chosen_link = chosen_link->next) {
    if (!link()) continue;
    tell_scribe(RecordType::kLeaving);
    if (!scribe_lost) await_answer();
  }
}

void stop_in_child() {
  detail::on = false;
  for (Link* each = &first_link(); each != nullptr; each = each->next) each->socket = {};
}

}  // namespace

Link& add_link() {
  auto* added = new Link;
  added->next = first_link().next.exchange(added);
  return *added;
}

void use_link(Link* link) { chosen_link = link; }

const Link* link_in_use() { return chosen_link; }

bool is_stream(std::string_view destination) { return os::lower_case(destination).starts_with(kStreamPrefix); }

std::string absolute_destination(std::string_view destination) {
  if (is_stream(destination) || destination.starts_with('/')) return std::string(destination);
  const std::unique_ptr<char, void (*)(void*)> folder(getcwd(nullptr, 0), std::free);
  if (!folder) fail_with_errno("cannot find the current folder");
  return fmt::format("{}/{}", folder.get(), destination);
}

std::string scribe_name(std::string_view destination) {
  return fmt::format("baton-trace-" BATON_VERSION "-{}-{:x}", geteuid(), std::hash<std::string_view>()(destination));
}

// A scribe whose last process has gone may close just as this one connects.
void join_scribe(const std::string& destination, const FieldWriter& process) {
  constexpr int kAttempts = 5;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    link() = os::connect_to(scribe_name(destination));
    if (!link()) {
      start_scribe(destination);
      continue;
    }
    const uid_t owner = os::peer_of(link()).uid;
    if (owner != geteuid()) fail(Cause::kUnsupported, "the trace's scribe runs as another user, {}", owner);
    if (!send_record(RecordType::kProcess, process, {}) || !await_answer()) continue;
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, stop_in_child);
    return;
  }
  fail(Cause::kSystem, "cannot reach the scribe that records the trace");
}

void tell_scribe(RecordType type, const FieldWriter& fields, const os::Descriptor& attached) {
  try {
    if (!scribe_lost && !send_record(type, fields, attached)) lose_scribe();
  } catch (const Error&) {  // the program has closed the socket
    lose_scribe();
  }
}

bool await_scribe() {
  pollfd hangup{link().get(), 0, 0};
  const timespec pause{0, 100'000};
  if (!scribe_lost && ppoll(&hangup, 1, &pause, nullptr) > 0) lose_scribe();
  return !scribe_lost;
}

}  // namespace baton::trace
