#include "transport/ofi/provider.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "os/error.hpp"
#include "os/settings.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::transport::ofi {
namespace {

os::Setting interface("BATON_NETWORK_INTERFACE", os::Setting::Type::kText, "",
                      "The network interface or RDMA device to use between nodes, such as eth1 or mlx5_0.");

// Null stands for whatever else FI_PROVIDER leaves.
constexpr std::array<const char*, 5> kBestFirst{"verbs;ofi_rxm", "efa", "cxi", "tcp", nullptr};
constexpr std::array<const char*, 2> kForOneMachine{"tcp", nullptr};

Info ask(const Library& library, const char* provider, std::uint64_t capabilities, std::size_t largest_message) {
  const Info hints(library.copy_info(nullptr), library.free_info);
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG | FI_RMA | FI_LOCAL_COMM | FI_REMOTE_COMM | capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->ep_attr->max_msg_size = largest_message;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT | FI_MR_HMEM;
  if (provider != nullptr) hints->fabric_attr->prov_name = strdup(provider);
  // To an older caller, EFA offers neither RDMA nor GPU memory on some devices.
  const std::uint32_t version = std::min<std::uint32_t>(library.version(), FI_VERSION(1, 18));
  fi_info* found = nullptr;
  library.get_info(version, nullptr, nullptr, 0, hints.get(), &found);
  return {found, library.free_info};
}

// Of the first route to anywhere, or empty.
std::string default_interface() {
  const std::string routes = os::read_small_file("/proc/net/route").value_or("");
  for (const std::string_view line : os::split(routes, "\n")) {
    const std::vector<std::string_view> fields = os::split(line, "\t ");
    if (fields.size() > 1 && fields[1] == "00000000") return std::string(fields[0]);
  }
  return {};
}

// An RDMA port with no IP address is listed too, but is seldom connected. Among equals, libfabric's own order decides.
const fi_info* best_of(const fi_info* list, bool one_machine) {
  const std::string preferred = one_machine ? "lo" : default_interface();
  const auto merit = [&](const fi_info& info) {
    const std::string_view name = info.domain_attr->name;
    const bool layered = std::strchr(info.fabric_attr->prov_name, ';') != nullptr;
    return std::tuple(name == preferred, name != "lo", info.src_addr != nullptr, info.addr_format == FI_SOCKADDR_IN,
                      info.addr_format == FI_SOCKADDR_IN6, !layered);
  };
  const std::string wanted = os::lower_case(interface.text());
  const fi_info* best = nullptr;
  for (; list != nullptr; list = list->next) {
    if (!wanted.empty() && os::lower_case(list->domain_attr->name) != wanted) continue;
    if (best == nullptr || merit(*list) > merit(*best)) best = list;
  }
  return best;
}

[[noreturn]] void explain_absence(const Info& all) {
  std::vector<std::string_view> names;
  for (const fi_info* info = all.get(); info != nullptr; info = info->next) names.emplace_back(info->domain_attr->name);
  if (names.empty()) {
    const char* filter = std::getenv("FI_PROVIDER");
    fail(Cause::kUnsupported, "libfabric finds no network with reliable messages and remote memory access{}",
         filter == nullptr ? "" : fmt::format(" (FI_PROVIDER is \"{}\")", filter));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::string list;
  for (const std::string_view name : names) list.append(list.empty() ? "" : ", ").append(name);
  fail(Cause::kArgument, "{} is \"{}\", but this machine has only {}", interface.name, interface.text(), list);
}

}  // namespace

Info choose_provider(const Library& library, std::size_t largest_message, bool one_machine) {
  using Names = std::span<const char* const>;
  for (const char* provider : one_machine ? Names(kForOneMachine) : Names(kBestFirst)) {
    for (const std::uint64_t capabilities : {std::uint64_t{FI_HMEM}, std::uint64_t{0}}) {
      const Info list = ask(library, provider, capabilities, largest_message);
      if (const fi_info* best = best_of(list.get(), one_machine)) return {library.copy_info(best), library.free_info};
    }
  }
  explain_absence(ask(library, nullptr, 0, largest_message));
}

}  // namespace baton::transport::ofi
