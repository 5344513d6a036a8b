#include "loss/repeater.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <memory>

#include "loss/repeater.h"
#include "os/descriptor.hpp"
#include "os/error.hpp"

// The compiled program, which is empty in a build without clang.
asm(".pushsection .rodata\n"
    ".balign 8\n"
    "baton_repeater_size: .quad 1f - baton_repeater\n"
    "baton_repeater: .incbin \"" BATON_REPEATER_OBJECT "\"\n1: .popsection");
extern "C" [[gnu::visibility("hidden")]] const std::uint64_t baton_repeater_size;
extern "C" [[gnu::visibility("hidden")]] const char baton_repeater[];

namespace baton::loss {
namespace {

constexpr std::string_view kProgram = "baton_repeat";
// Its place among the interface's filters. It comes early, since another's verdict could end the list.
constexpr std::uint32_t kPriority = 3;
constexpr std::uint32_t kHandle = 4791;
constexpr std::uint32_t kOnlyEntry = 0;

template <class Function>
Function* function_named(const char* name) {
  static void* const library = dlopen("libbpf.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const found = library != nullptr ? dlsym(library, name) : nullptr;
  if (found == nullptr) fail(Cause::kUnsupported, "the switch program needs libbpf.so.1 (Debian's libbpf1)");
  return reinterpret_cast<Function*>(found);
}
#define BATON_LIBBPF(name) function_named<decltype(name)>(#name)

int check(int result, std::string_view action, std::string_view interface) {
  if (result >= 0) return result;
  fail(Cause::kSystem, "cannot {} {}: {}{}", action, interface, std::strerror(-result),
       result == -EPERM ? " (it takes root)" : "");
}

// Where packets leave one interface.
class Egress {
 public:
  explicit Egress(const std::string& name) : name_(name) {
    hook_.sz = sizeof hook_;
    hook_.attach_point = BPF_TC_EGRESS;
    hook_.ifindex = static_cast<int>(if_nametoindex(name.c_str()));
    if (hook_.ifindex == 0) fail(Cause::kArgument, "there is no network interface '{}'", name);
    ifreq request{};
    name.copy(request.ifr_name, sizeof request.ifr_name - 1);
    const os::Descriptor any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (ioctl(any.get(), SIOCGIFHWADDR, &request) != 0 || request.ifr_hwaddr.sa_family != ARPHRD_ETHER) {
      fail(Cause::kArgument, "{} is not an Ethernet interface", name);
    }
  }

  void attach(const transport::loss::Remedies& remedies) {
    const std::unique_ptr<bpf_object, void (*)(bpf_object*)> object(
        BATON_LIBBPF(bpf_object__open_mem)(baton_repeater, baton_repeater_size, nullptr),
        BATON_LIBBPF(bpf_object__close));
    check(object ? BATON_LIBBPF(bpf_object__load)(object.get()) : -errno, "load the switch program for", name_);
    const Ledger ledger{static_cast<__u32>(remedies.nak_copies), static_cast<__u32>(remedies.resend_copies), 0, 0, 0};
    const int map = BATON_LIBBPF(bpf_object__find_map_fd_by_name)(object.get(), "ledger");
    check(BATON_LIBBPF(bpf_map_update_elem)(map, &kOnlyEntry, &ledger, BPF_ANY), "set the copies for", name_);

    const int made = BATON_LIBBPF(bpf_tc_hook_create)(&hook_);
    check(made == -EEXIST ? 0 : made, "add a clsact discipline to", name_);
    bpf_tc_opts filter = place();
    filter.flags = own_ledger() ? BPF_TC_F_REPLACE : 0;
    filter.prog_fd = BATON_LIBBPF(bpf_program__fd)(BATON_LIBBPF(bpf_object__next_program)(object.get(), nullptr));
    check(BATON_LIBBPF(bpf_tc_attach)(&hook_, &filter), "attach the switch program to", name_);
  }

  // The discipline stays, since other filters may be using it.
  void detach() {
    const std::optional<Ledger> ledger = own_ledger();
    if (!ledger) fail(Cause::kArgument, "the switch program is not attached to {}", name_);
    const bpf_tc_opts filter = place();
    check(BATON_LIBBPF(bpf_tc_detach)(&hook_, &filter), "detach the switch program from", name_);
    fmt::print("{}: repeated {} NAKs and {} resent packets, in {} bytes\n", name_, ledger->naks, ledger->resends,
               ledger->bytes);
  }

 private:
  static bpf_tc_opts place() {
    bpf_tc_opts filter;
    std::memset(&filter, 0, sizeof filter);  // libbpf checks the padding too
    filter.sz = sizeof filter;
    filter.handle = kHandle;
    filter.priority = kPriority;
    return filter;
  }

  template <class Info>
  void describe(const os::Descriptor& object, Info& info) const {
    std::uint32_t size = sizeof info;
    check(BATON_LIBBPF(bpf_obj_get_info_by_fd)(object.get(), &info, &size), "examine the program on", name_);
  }

  // Nothing unless the filter in our place is ours.
  [[nodiscard]] std::optional<Ledger> own_ledger() const {
    bpf_tc_opts filter = place();
    if (BATON_LIBBPF(bpf_tc_query)(&hook_, &filter) != 0) return std::nullopt;
    const auto own = [&](int result) { return os::Descriptor(check(result, "examine the program on", name_)); };
    std::array<std::uint32_t, 2> maps{};
    bpf_prog_info program{};
    program.nr_map_ids = maps.size();
    program.map_ids = reinterpret_cast<std::uintptr_t>(maps.data());
    describe(own(BATON_LIBBPF(bpf_prog_get_fd_by_id)(filter.prog_id)), program);
    if (program.name != kProgram) return std::nullopt;
    for (const std::uint32_t id : maps) {
      const os::Descriptor map = own(BATON_LIBBPF(bpf_map_get_fd_by_id)(id));
      bpf_map_info info{};
      describe(map, info);
      Ledger ledger{};
      if (info.type != BPF_MAP_TYPE_ARRAY || info.value_size != sizeof ledger) continue;
      check(BATON_LIBBPF(bpf_map_lookup_elem)(map.get(), &kOnlyEntry, &ledger), "read the counts of", name_);
      return ledger;
    }
    return std::nullopt;
  }

  std::string name_;
  bpf_tc_hook hook_{};
};

// Every name is checked before anything is changed.
std::vector<Egress> egresses_of(const std::vector<std::string>& interfaces) {
  BATON_LIBBPF(libbpf_set_print)(nullptr);  // it would report failures that are expected
  return {interfaces.begin(), interfaces.end()};
}

}  // namespace

void attach(const std::vector<std::string>& interfaces, const transport::loss::Remedies& remedies) {
  if (baton_repeater_size == 0) {
    fail(Cause::kUnsupported, "this Baton was built without clang, and so has no switch program");
  }
  for (Egress& egress : egresses_of(interfaces)) egress.attach(remedies);
}

void detach(const std::vector<std::string>& interfaces) {
  for (Egress& egress : egresses_of(interfaces)) egress.detach();
}

}  // namespace baton::loss
