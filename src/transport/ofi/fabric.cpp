#include "transport/ofi/fabric.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "memory/cuda/allocation.hpp"
#include "os/error.hpp"
#include "os/random.hpp"
#include "transport/ofi/device_routes.hpp"
#include "transport/ofi/provider.hpp"

namespace baton::transport::ofi {
namespace {

static_assert(sizeof(Operation::scratch) >= sizeof(fi_context2) && offsetof(Operation, scratch) == 0);

constexpr int kCudaApiPermitted = 10;  // FI_OPT_CUDA_API_PERMITTED, which headers before 1.18 lack

// FI_MR_DMABUF and fi_mr_dmabuf, which headers before 1.20 lack. The second takes the place of the iovec.
constexpr std::uint64_t kAsDmaBuf = std::uint64_t{1} << 40;
struct DmaBufRange {
  int descriptor;
  std::uint64_t offset;
  std::size_t size;
  void* mapped_at;
};

struct Close {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <class Object>
using Owned = std::unique_ptr<Object, Close>;

int outcome(ssize_t result) { return result == -FI_EAGAIN ? Fabric::kAgain : static_cast<int>(-result); }

}  // namespace

struct Fabric::Objects {
  Objects(int ranks, std::size_t largest_message, bool one_machine)
      : library(load_library(ranks)),
        info(choose_provider(library, largest_message, one_machine)),
        device_routes([=] { return std::make_unique<Fabric>(ranks, largest_message, one_machine); }) {
    open(fabric, "open the fabric", [&](auto** made) { return library.open_fabric(info->fabric_attr, made, nullptr); });
    open(domain, "open the device", [&](auto** made) { return fi_domain(fabric.get(), info.get(), made, nullptr); });
    fi_av_attr table{};
    table.type = info->domain_attr->av_type;
    open(addresses, "make an address table",
         [&](auto** made) { return fi_av_open(domain.get(), &table, made, nullptr); });
    open(queue, "make a completion queue", [&](auto** made) { return open_queue(made); });
    open(endpoint, "make an endpoint",
         [&](auto** made) { return fi_endpoint(domain.get(), info.get(), made, nullptr); });
    forbid_cuda_calls();
    check(fi_ep_bind(endpoint.get(), &addresses->fid, 0), "bind the address table");
    check(fi_ep_bind(endpoint.get(), &queue->fid, FI_TRANSMIT | FI_RECV), "bind the completion queue");
    check(fi_enable(endpoint.get()), "enable the endpoint");
    // The descriptor of psm2 and psm3 stirs only while a thread is inside fi_wait.
    const bool stirs = !std::string_view(info->fabric_attr->prov_name).starts_with("psm");
    if (!stirs || fi_control(&queue->fid, FI_GETWAIT, &wait_descriptor) != 0) wait_descriptor = -1;
  }

  // A provider's own call to CUDA could wait for a kernel that waits for us. One that needs such calls gets no GPU
  // memory.
  void forbid_cuda_calls() {
    if ((info->caps & FI_HMEM) == 0 || library.version() < FI_VERSION(1, 18)) return;
    const bool permitted = false;
    if (fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, kCudaApiPermitted, &permitted, sizeof permitted) == -FI_EOPNOTSUPP) {
      info->caps &= ~FI_HMEM;
    }
  }

  void check(int result, const char* action) const {
    if (result >= 0) return;
    fail(Cause::kSystem, "libfabric cannot {} ({} on {}): {}", action, info->fabric_attr->prov_name,
         info->domain_attr->name, library.error_text(-result));
  }

  template <class Object, class Open>
  void open(Owned<Object>& owner, const char* action, Open make) {
    Object* made = nullptr;
    check(make(&made), action);
    owner.reset(made);
  }

  int open_queue(fid_cq** made) const {
    fi_cq_attr attributes{};
    attributes.format = FI_CQ_FORMAT_MSG;
    attributes.wait_obj = FI_WAIT_FD;
    if (fi_cq_open(domain.get(), &attributes, made, nullptr) == 0) return 0;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(domain.get(), &attributes, made, nullptr);
  }

  [[nodiscard]] bool needs(int mode) const { return (info->domain_attr->mr_mode & mode) != 0; }
  [[nodiscard]] std::uint64_t place_of(RemoteBuffer buffer, std::size_t offset) const {
    return (needs(FI_MR_VIRT_ADDR) ? buffer.address : 0) + offset;
  }

  // Where the key is ours to choose, nobody can guess it.
  [[nodiscard]] std::uint64_t fresh_key() const {
    if (needs(FI_MR_PROV_KEY)) return 0;
    const std::size_t bytes = info->domain_attr->mr_key_size;
    return os::random_number() >> (bytes == 0 || bytes >= 8 ? 1 : 64 - 8 * bytes);
  }

  const Library& library;
  Info info;
  DeviceRoutes device_routes;
  Owned<fid_fabric> fabric;
  Owned<fid_domain> domain;
  Owned<fid_av> addresses;
  Owned<fid_cq> queue;
  Owned<fid_ep> endpoint;
  int wait_descriptor = -1;  // the queue's
};

Fabric::Fabric(int ranks, std::size_t largest_message, bool one_machine) {
  const SignalsKept kept;
  objects_ = std::make_unique<Objects>(ranks, largest_message, one_machine);
}

Fabric::~Fabric() = default;

void Fabric::close() { objects_->endpoint.reset(); }
bool Fabric::binds_memory() const { return objects_->needs(FI_MR_ENDPOINT); }

std::string Fabric::provider() const { return objects_->info->fabric_attr->prov_name; }
std::string Fabric::device() const { return objects_->info->domain_attr->name; }
std::string Fabric::error_text(int error) const { return objects_->library.error_text(error); }
std::size_t Fabric::largest_injected() const { return objects_->info->tx_attr->inject_size; }
std::size_t Fabric::largest_copy() const { return objects_->info->ep_attr->max_msg_size; }

std::vector<std::byte> Fabric::name() const {
  std::vector<std::byte> name(FI_NAME_MAX);
  std::size_t size = name.size();
  objects_->check(fi_getname(&objects_->endpoint->fid, name.data(), &size), "tell its address");
  name.resize(size);
  return name;
}

Fabric::Address Fabric::resolve(std::span<const std::byte> name) {
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(objects_->addresses.get(), name.data(), 1, &address, 0, nullptr);
  objects_->check(inserted == 0 ? -FI_EADDRNOTAVAIL : inserted, "take a peer's address");
  return address;
}

void Fabric::Unregister::operator()(fid_mr* region) const { fi_close(&region->fid); }

bool Fabric::takes_dma_buf() const {
  return objects_->library.version() >= FI_VERSION(1, 20) && (objects_->info->caps & FI_HMEM) != 0;
}

Fabric::Registered Fabric::register_memory(memory::Region region, Access access) {
  return objects_->device_routes.allow(*this, region, access) ? register_unproved(region, access) : Registered{};
}

Fabric::Registered Fabric::register_unproved(memory::Region region, Access access) {
  const iovec range{region.data, region.size};
  fi_mr_attr attributes{};
  attributes.mr_iov = &range;
  attributes.iov_count = 1;
  attributes.access = access == Access::kRead    ? FI_WRITE | FI_REMOTE_READ
                      : access == Access::kWrite ? FI_READ | FI_REMOTE_WRITE
                                                 : FI_READ | FI_SEND | FI_RECV;
  attributes.requested_key = objects_->fresh_key();
  if (region.kind == memory::Kind::kDevice) {
    if ((objects_->info->caps & FI_HMEM) == 0) return {};
    const memory::cuda::Allocation allocation = memory::cuda::allocation_at(region.data);
    if (!allocation.shareable) return {};  // managed memory, for one, may move
    attributes.iface = FI_HMEM_CUDA;
    attributes.device.cuda = allocation.device;
  }
  DmaBufRange part{};
  const auto arena = memory::device::arena_at(region.data);
  const bool as_dma_buf = arena && arena->dma_buf && takes_dma_buf();
  if (as_dma_buf) {
    std::byte* const start = arena->region.data;
    part = {arena->dma_buf.get(), static_cast<std::uint64_t>(region.data - start), region.size, start};
    attributes.mr_iov = reinterpret_cast<const iovec*>(&part);
  }

  fid_mr* made = nullptr;
  if (fi_mr_regattr(objects_->domain.get(), &attributes, as_dma_buf ? kAsDmaBuf : 0, &made) != 0) return {};
  std::unique_ptr<fid_mr, Unregister> owner(made);
  if (objects_->needs(FI_MR_ENDPOINT) &&
      (fi_mr_bind(made, &objects_->endpoint->fid, 0) != 0 || fi_mr_enable(made) != 0)) {
    return {};
  }
  return {std::move(owner), fi_mr_desc(made), {reinterpret_cast<std::uint64_t>(region.data), fi_mr_key(made)}};
}

int Fabric::receive(std::span<std::byte> to, void* descriptor, Operation& operation) {
  return outcome(fi_recv(objects_->endpoint.get(), to.data(), to.size(), descriptor, FI_ADDR_UNSPEC, &operation));
}

int Fabric::send(Address peer, std::span<const std::byte> from, void* descriptor, Operation& operation) {
  return outcome(fi_send(objects_->endpoint.get(), from.data(), from.size(), descriptor, peer, &operation));
}

int Fabric::inject(Address peer, std::span<const std::byte> from) {
  return outcome(fi_inject(objects_->endpoint.get(), from.data(), from.size(), peer));
}

int Fabric::write_nothing(Address peer) {
  const std::byte nothing{};
  return outcome(fi_inject_write(objects_->endpoint.get(), &nothing, 0, peer, 0, 0));
}

int Fabric::read(Address peer, RemoteBuffer from, std::size_t offset, std::span<std::byte> to, void* descriptor,
                 Operation& operation) {
  return outcome(fi_read(objects_->endpoint.get(), to.data(), to.size(), descriptor, peer,
                         objects_->place_of(from, offset), from.key, &operation));
}

int Fabric::write(Address peer, RemoteBuffer to, std::size_t offset, std::span<std::byte> from, void* descriptor,
                  Operation& operation) {
  const iovec here{from.data(), from.size()};
  const fi_rma_iov there{objects_->place_of(to, offset), from.size(), to.key};
  const fi_msg_rma message{&here, &descriptor, 1, peer, &there, 1, &operation, 0};
  return outcome(fi_writemsg(objects_->endpoint.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

std::span<const Completion> Fabric::poll() {
  std::array<fi_cq_msg_entry, std::tuple_size_v<decltype(completions_)>> entries;  // NOLINT(*-member-init)
  const ssize_t count = fi_cq_read(objects_->queue.get(), entries.data(), entries.size());
  if (count == -FI_EAVAIL) {
    struct {
      fi_cq_err_entry entry;
      std::array<std::uint64_t, 4> later_fields;  // of a libfabric newer than our headers
    } failed{};
    if (fi_cq_readerr(objects_->queue.get(), &failed.entry, 0) != 1) return {};
    const int error = std::abs(failed.entry.err);
    completions_[0] = {static_cast<Operation*>(failed.entry.op_context), 0, error != 0 ? error : FI_EOTHER};
    return std::span(completions_).first(1);
  }
  for (ssize_t index = 0; index < count; ++index) {
    completions_[index] = {static_cast<Operation*>(entries[index].op_context), entries[index].len, 0};
  }
  return std::span(completions_).first(std::max<ssize_t>(count, 0));
}

std::optional<int> Fabric::prepare_to_sleep() {
  if (objects_->wait_descriptor < 0) return -1;
  fid* queue = &objects_->queue->fid;
  const int result = fi_trywait(objects_->fabric.get(), &queue, 1);
  if (result == -FI_EAGAIN) return std::nullopt;
  return result == 0 ? objects_->wait_descriptor : -1;
}

}  // namespace baton::transport::ofi
