#include "transport/ofi/library.hpp"

#include <dlfcn.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "os/error.hpp"
#include "transport/ofi/frame.hpp"

namespace baton::transport::ofi {
namespace {

// libfabric takes its parameters from the environment only. The user's own values stand.
void tune(int ranks) {
  // The default patches mmap and munmap. The one on userfaultfd never answers a fault in memory that realloc has added.
  setenv("FI_MR_CACHE_MONITOR", "disabled", 0);
  setenv("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "500", 0);  // microseconds; by default a connection takes 10 ms a step
  setenv("FI_OFI_RXM_EAGER_LIMIT", std::to_string(kLargestFrame).c_str(), 0);  // over tcp, frames then go whole
  setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);  // as on verbs; on tcp the default fills 64 MiB with buffers
  // Completion queues are sized by this, and the default is too few for large jobs and more than some devices allow.
  setenv("FI_UNIVERSE_SIZE", std::to_string(std::clamp(ranks, 16, 8192)).c_str(), 0);
}

// tcp takes a socket for each peer, and two while both connect at once. The program keeps as many as it had.
void allow_sockets(int ranks) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur += std::min(limit.rlim_max - limit.rlim_cur, 2 * static_cast<rlim_t>(ranks));
  setrlimit(RLIMIT_NOFILE, &limit);
}

Library load(int ranks) {
  tune(ranks);
  allow_sockets(ranks);
  void* handle = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) fail(Cause::kUnsupported, "a job that uses the network needs libfabric: {}", dlerror());
  const auto find = [&]<class Function>(const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    if (function == nullptr) fail(Cause::kUnsupported, "libfabric.so.1 has no {}", name);
  };
  Library library{};
  find("fi_version", library.version);
  find("fi_getinfo", library.get_info);
  find("fi_dupinfo", library.copy_info);
  find("fi_freeinfo", library.free_info);
  find("fi_fabric", library.open_fabric);
  find("fi_strerror", library.error_text);
  return library;
}

}  // namespace

SignalsKept::SignalsKept() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask_);
  for (int signal = 1; signal < kSignals; ++signal) sigaction(signal, nullptr, &handlers_[signal]);
}

SignalsKept::~SignalsKept() {
  for (int signal = 1; signal < kSignals; ++signal) {
    struct sigaction now {};
    sigaction(signal, nullptr, &now);
    if (now.sa_handler != handlers_[signal].sa_handler) sigaction(signal, &handlers_[signal], nullptr);
  }
  pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
}

const Library& load_library(int ranks) {
  static const Library kLibrary = load(ranks);
  return kLibrary;
}

}  // namespace baton::transport::ofi
