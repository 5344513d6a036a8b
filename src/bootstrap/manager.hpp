// A launcher other than Baton's, as its two protocols present it: a store of texts, and a barrier.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "os/descriptor.hpp"

namespace baton::bootstrap {

// Any thread may call any function. Those that are not noexcept throw on failure.
class Manager {
 public:
  struct Place {
    int rank = 0;
    int size = 1;
    int application = 0;
    std::vector<std::string> node_by_rank{};  // any names; empty if the launcher does not say
  };

  Manager() = default;
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  virtual ~Manager() = default;

  virtual Place place() = 0;
  // Keys and values are printable, without blanks, and up to 40 and 1000 characters. Each rank has its own keys.
  virtual void put(const std::string& key, const std::string& value) = 0;
  // Waits for every rank. What any of them put before can then be got.
  virtual void fence() = 0;
  virtual std::string get(int rank, const std::string& key) = 0;
  // Waits until the socket is readable. It may throw if the job fails meanwhile.
  virtual void await(const os::Descriptor& socket);
  // The last call.
  virtual void finalize() noexcept = 0;
  virtual void abort(int status) noexcept = 0;
};

// Version 1 of PMI's wire protocol, which Hydra and `srun --mpi=pmi2` speak on an inherited socket.
std::unique_ptr<Manager> connect_by_pmi(os::Descriptor socket, int rank, int size);

// Throws, with Cause::kUnsupported, if the PMIx library cannot be loaded.
std::unique_ptr<Manager> connect_by_pmix();

// Reads PMI's "(vector,(first node,nodes,ranks on each),...)", which repeats until every rank has a node. Empty if the
// text is anything else.
std::vector<int> parse_process_mapping(std::string_view text, int size);

}  // namespace baton::bootstrap
