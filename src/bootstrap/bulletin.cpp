#include "bootstrap/bulletin.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>

#include "bootstrap/protocol.hpp"
#include "os/error.hpp"
#include "os/folder.hpp"
#include "os/memory_file.hpp"

namespace baton::bootstrap {
namespace {

constexpr const char* kFileName = "baton-bulletin";

// Takes the place of one sheet, before the others.
struct Header {
  std::uint32_t version = kProtocolVersion;
  std::int32_t size = 0;
  std::uint64_t job = 0;
  std::uint32_t last_word_claimed = 0;
  std::uint32_t guarded = 0;
  std::uint32_t moves = 0;
  std::uint32_t unused = 0;
};

static_assert(sizeof(Sheet) == 2048);

off_t file_size_for(int ranks) { return (off_t{ranks} + 1) * static_cast<off_t>(sizeof(Sheet)); }

// A record lock on a byte belongs to one process: the kernel drops it at death, and a forked child does not get it.
struct flock lock_for(int rank) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1, .l_pid = 0};
}

}  // namespace

void Sheet::post(const WaitReport& wait) {
  ++edition;
  report = wait;
  ++edition;
}

std::optional<WaitReport> Sheet::read() const {
  constexpr int kTries = 100;  // its writer may be stopped
  for (int tries = 0; tries < kTries && sleep != 0; ++tries) {
    const std::uint32_t before = edition;
    WaitReport copy = report;
    // Not a plain load, which the copy could pass.
    if (before % 2 == 0 && const_cast<Sheet*>(this)->edition.fetch_add(0) == before) {
      copy.what.back() = copy.call.back() = '\0';
      copy.frame_count = std::min<std::uint32_t>(copy.frame_count, copy.frames.size());
      copy.peer_count = std::min<std::uint32_t>(copy.peer_count, copy.peers.size());
      return copy;
    }
    sched_yield();
  }
  return std::nullopt;
}

os::Descriptor Bulletin::make_file(std::uint64_t job, int size) {
  os::Descriptor file = os::make_memory_file(kFileName, file_size_for(size));
  const Header header{.size = size, .job = job};
  if (pwrite(file.get(), &header, sizeof header, 0) != sizeof header) {
    fail_with_errno("cannot create shared memory");
  }
  return file;
}

std::vector<std::string> Bulletin::paths_in(pid_t process) {
  std::vector<std::string> paths;
  const std::string folder = fmt::format("/proc/{}/fd/", process);
  const std::string wanted = fmt::format("/memfd:{} (deleted)", kFileName);
  for (const std::string& name : os::names_in_folder(folder)) {
    std::array<char, 64> target{};
    if (readlink((folder + name).c_str(), target.data(), target.size() - 1) > 0 && wanted == target.data()) {
      paths.push_back(folder + name);
    }
  }
  return paths;
}

Bulletin::Bulletin(os::Descriptor file) : file_(std::move(file)) {
  Header header;
  if (pread(file_.get(), &header, sizeof header, 0) != sizeof header || header.version != kProtocolVersion ||
      header.size < 1 || lseek(file_.get(), 0, SEEK_END) != file_size_for(header.size)) {
    fail(Cause::kUnsupported, "the job belongs to another version of Baton than this one ({})", BATON_VERSION);
  }
  size_ = header.size;
  mapping_ = os::Mapping(file_, 0, file_size_for(size_));
}

void Bulletin::enter_as(int rank) {
  rank_ = rank;
  const struct flock lock = lock_for(rank);
  if (fcntl(file_.get(), F_SETLK, &lock) != 0) fail_with_errno(fmt::format("cannot take the place of rank {}", rank));
  own_sheet().presence = Presence::kInside;
}

std::uint64_t Bulletin::job() const { return reinterpret_cast<const Header*>(mapping_.data())->job; }

std::optional<pid_t> Bulletin::process_of(int rank) const {
  struct flock lock = lock_for(rank);
  if (fcntl(file_.get(), F_GETLK, &lock) != 0) return 0;  // the program has closed the file, so we cannot tell
  return lock.l_type == F_UNLCK ? std::nullopt : std::optional(lock.l_pid);
}

bool Bulletin::has_died(int rank) const {
  const auto is_inside = [&] { return sheet(rank).presence == Presence::kInside; };
  return is_inside() && !process_of(rank) && is_inside();
}

void Bulletin::mark_as_guarded() { std::atomic_ref(reinterpret_cast<Header*>(mapping_.data())->guarded) = 1; }

bool Bulletin::is_guarded() const { return std::atomic_ref(reinterpret_cast<Header*>(mapping_.data())->guarded) != 0; }

std::atomic_ref<std::uint32_t> Bulletin::moves() const {
  return std::atomic_ref(reinterpret_cast<Header*>(mapping_.data())->moves);
}

bool Bulletin::claim_last_word() {
  return std::atomic_ref(reinterpret_cast<Header*>(mapping_.data())->last_word_claimed).exchange(1) == 0;
}

void Bulletin::publish(std::span<const std::byte> card) {
  invariant(card.size() <= kLargestCard, "a card is small");
  Sheet& own = own_sheet();
  std::ranges::copy(card, own.card.begin());
  own.card_end.store(card.size() + 1, std::memory_order_release);
  syscall(SYS_futex, &own.card_end, FUTEX_WAKE, INT_MAX);  // std::atomic's own waiting stays within one process
}

std::vector<std::byte> Bulletin::card_of(int rank) {
  Sheet& other = sheet(rank);
  while (other.card_end.load(std::memory_order_acquire) == 0)
    syscall(SYS_futex, &other.card_end, FUTEX_WAIT, 0, nullptr);
  return {other.card.begin(), other.card.begin() + (other.card_end - 1)};
}

}  // namespace baton::bootstrap
