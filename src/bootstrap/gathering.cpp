#include "bootstrap/gathering.hpp"

#include <poll.h>
#include <sys/utsname.h>

#include <algorithm>
#include <bitset>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <map>

#include "bootstrap/bulletin.hpp"
#include "bootstrap/protocol.hpp"
#include "os/cores.hpp"
#include "os/error.hpp"
#include "os/local_socket.hpp"
#include "os/text.hpp"

namespace baton::bootstrap {
namespace {

using ProcessorSet = std::bitset<8192>;

struct Greeting {
  std::uint64_t version = kProtocolVersion;
  ProcessorSet processors;
};

std::string to_hex(std::span<const std::byte> bytes) {
  std::string text = "x";  // a value may not be empty
  for (const std::byte byte : bytes) text += fmt::format("{:02x}", static_cast<int>(byte));
  return text;
}

std::vector<std::byte> from_hex(std::string_view text) {
  std::vector<std::byte> bytes;
  for (std::size_t at = 1; at + 1 < text.size(); at += 2) {
    std::uint8_t byte = 0;
    std::from_chars(&text[at], &text[at] + 2, byte, 16);
    bytes.push_back(std::byte{byte});
  }
  return bytes;
}

class ManagedExchange final : public Exchange {
 public:
  explicit ManagedExchange(std::shared_ptr<Manager> manager) : manager_(std::move(manager)) {}

  void publish(std::span<const std::byte> card) override {
    manager_->put("baton-card", to_hex(card));
    manager_->fence();
  }
  std::vector<std::byte> card_of(int rank) override { return from_hex(manager_->get(rank, "baton-card")); }

 private:
  std::shared_ptr<Manager> manager_;
};

std::int64_t get_number(Manager& manager, int rank, const std::string& key) {
  const std::string text = manager.get(rank, key);
  const auto number = os::parse_integer(text);
  if (!number) fail(Cause::kSystem, "the launcher gives '{}' for {} of rank {}", text, key, rank);
  return *number;
}

// Numbers the names in the order in which they first appear.
std::vector<int> renumber(const std::vector<std::string>& names) {
  std::map<std::string, int> numbers;
  std::vector<int> renumbered;
  renumbered.reserve(names.size());
  for (const std::string& name : names) renumbered.push_back(numbers.emplace(name, numbers.size()).first->second);
  return renumbered;
}

std::vector<int> nodes_by_host_name(Manager& manager, int size) {
  utsname machine{};
  uname(&machine);
  const char* slurm_node = std::getenv("SLURMD_NODENAME");  // one machine may be several
  const std::string own = fmt::format("{} {}", machine.nodename, slurm_node != nullptr ? slurm_node : "");
  manager.put("baton-machine", to_hex(std::as_bytes(std::span(own))));
  manager.fence();
  std::vector<std::string> names;
  names.reserve(size);
  for (int rank = 0; rank < size; ++rank) names.push_back(manager.get(rank, "baton-machine"));
  return renumber(names);
}

ProcessorSet own_processors() {
  ProcessorSet processors;
  for (const int processor : os::allowed_processors()) processors.set(processor);
  return processors;
}

class Gathering {
 public:
  explicit Gathering(Manager& manager) : manager_(manager) {
    const Manager::Place place = manager.place();
    job_.rank = place.rank;
    job_.size = place.size;
    job_.application = place.application;
    job_.node_by_rank =
        place.node_by_rank.empty() ? nodes_by_host_name(manager, place.size) : renumber(place.node_by_rank);
    for (int rank = 0; rank < job_.size; ++rank) {
      const int node = job_.node_by_rank[rank];
      if (node == std::ssize(hosts_)) {
        hosts_.push_back(rank);
        job_.real_nodes.emplace_back();
      }
      ++job_.real_nodes[node].ranks;
    }
    job_.nodes = static_cast<int>(hosts_.size());
    node_ = job_.node_by_rank[job_.rank];
  }

  Job run() && {
    job_.bulletin = std::make_shared<Bulletin>(hosts_[node_] == job_.rank ? be_host() : be_guest());
    job_.bulletin->enter_as(job_.rank);
    job_.id = job_.bulletin->job();
    job_.cores = job_.real_nodes[node_].cores;
    job_.apart = job_.nodes > 1;
    job_.fake_nodes = !job_.apart;
    if (job_.fake_nodes) {
      job_.node_by_rank.clear();
      job_.real_nodes.clear();
    }
    return std::move(job_);
  }

 private:
  // These two return the bulletin's file.
  os::Descriptor be_host() {
    const std::string name = fmt::format("baton-node-{:016x}", make_job_id());
    const os::Descriptor listener = os::listen_at(name);
    manager_.put("baton-socket", name);
    if (job_.rank == 0) manager_.put("baton-job", std::to_string(static_cast<std::int64_t>(make_job_id())));
    manager_.fence();

    ProcessorSet processors = own_processors();
    std::vector<os::Descriptor> guests;
    while (std::ssize(guests) + 1 < job_.real_nodes[node_].ranks) guests.push_back(admit(listener, processors));
    share_cores(std::min(static_cast<int>(processors.count()), os::processor_quota().value_or(INT_MAX)));

    job_.segment = make_segment();
    os::Descriptor bulletin = Bulletin::make_file(get_number(manager_, 0, "baton-job"), job_.size);
    for (const os::Descriptor& guest : guests) {
      if (!os::send_packet(guest, std::as_bytes(std::span(job_.real_nodes)), {job_.segment.get(), bulletin.get()})) {
        fail(Cause::kPeerFailed, "another rank on this node ended while the job was starting");
      }
    }
    return bulletin;
  }

  os::Descriptor be_guest() {
    manager_.fence();
    const int host = hosts_[node_];
    const os::Descriptor connection = os::connect_to(manager_.get(host, "baton-socket"));
    if (!connection) {
      fail(Cause::kPeerFailed, "cannot reach rank {} on this node: it has ended, or is in another network namespace",
           host);
    }
    if (const uid_t user = os::peer_of(connection).uid; user != geteuid()) {
      fail(Cause::kUnsupported, "rank {} runs as user {}, but this process as user {}", host, user, geteuid());
    }
    const Greeting greeting{.processors = own_processors()};
    os::send_packet(connection, bytes_of(greeting));
    if (job_.nodes > 1) manager_.fence();

    const auto nodes = std::as_writable_bytes(std::span(job_.real_nodes));
    manager_.await(connection);
    os::Received reply = os::receive_packet(connection, nodes, os::Blocking::kYes);
    if (reply.size != nodes.size()) fail(Cause::kPeerFailed, "rank {} ended while the job was starting", host);
    if (reply.attached.size() != 2) fail(Cause::kSystem, "cannot receive the job's shared memory: too many open files");
    job_.segment = std::move(reply.attached[0]);
    return std::move(reply.attached[1]);
  }

  os::Descriptor admit(const os::Descriptor& listener, ProcessorSet& processors) {
    for (;;) {
      manager_.await(listener);
      os::Descriptor guest = os::accept_from(listener);
      if (!guest || os::peer_of(guest).uid != geteuid()) continue;
      Greeting greeting;
      manager_.await(guest);
      const os::Received received = os::receive_packet(guest, bytes_of(greeting), os::Blocking::kYes);
      if (received.size == 0) fail(Cause::kPeerFailed, "another rank on this node ended while the job was starting");
      if (received.size != sizeof greeting || greeting.version != kProtocolVersion) {
        fail(Cause::kUnsupported, "another rank uses another version of Baton than this one ({})", BATON_VERSION);
      }
      processors |= greeting.processors;
      return guest;
    }
  }

  void share_cores(int own) {
    job_.real_nodes[node_].cores = own;
    if (job_.nodes == 1) return;
    manager_.put("baton-cores", std::to_string(own));
    manager_.fence();
    for (int node = 0; node < job_.nodes; ++node) {
      job_.real_nodes[node].cores = static_cast<int>(get_number(manager_, hosts_[node], "baton-cores"));
    }
  }

  Manager& manager_;
  Job job_;
  std::vector<int> hosts_;  // by node
  int node_ = 0;
};

}  // namespace

void Manager::await(const os::Descriptor& socket) {
  pollfd entry{socket.get(), POLLIN, 0};
  poll(&entry, 1, -1);
}

Job gather(const std::shared_ptr<Manager>& manager) {
  Job job = Gathering(*manager).run();
  job.exchange = std::make_shared<ManagedExchange>(manager);
  return job;
}

}  // namespace baton::bootstrap
