// Runs where packets leave a port of a bridge or router. Of RoCEv2's reliable connections, it repeats each NAK for a
// gap and the first packet of each retransmission, since losing either costs a timeout. A copy is the same bytes with
// the same sequence number, so the receiving adapter discards any that it does not need.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>
#include <stdbool.h>
// These need the kernel's types.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "repeater.h"

enum { kRocePort = 4791, kMostCopies = 8, kMostTags = 2, kFragmentBits = 0x3fff };

// InfiniBand's opcodes for reliable connections.
enum {
  kLastSendOrWrite = 0x0b,
  kReadRequest = 0x0c,
  kAcknowledge = 0x11,
  kCompareAndSwap = 0x13,
  kFetchAndAdd = 0x14,
  kSendLastWithInvalidate = 0x16,
  kSendOnlyWithInvalidate = 0x17,
};
enum { kSequenceError = 0x60, kNumberMask = 0xffffff, kNoNumber = 1 << 24 };

struct Headers {
  struct udphdr udp;
  __u8 opcode;
  __u8 flags;
  __be16 partition;
  __be32 queue_pair;  // in the low 24 bits
  __be32 number;      // likewise
  __u8 syndrome;      // of an acknowledgement
};

// One direction of a connection.
struct Flow {
  struct in6_addr destination;
  __u32 queue_pair;
};

struct Seen {
  __u32 request;  // the sequence numbers of the last of each, or kNoNumber
  __u32 nak;
};

// A connection that is forgotten misses one repetition at most.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 65536);
  __type(key, struct Flow);
  __type(value, struct Seen);
} flows SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Ledger);
} ledger SEC(".maps");

// Finds the UDP header and the destination. Returns the header's offset, or 0.
static __always_inline __u32 find_udp(struct __sk_buff* packet, struct Flow* flow) {
  __u32 at = 2 * ETH_ALEN;
  __be16 type = 0;
  for (int tags = 0; tags <= kMostTags; ++tags, at += 4) {
    if (bpf_skb_load_bytes(packet, at, &type, sizeof type) != 0) return 0;
    if (type != bpf_htons(ETH_P_8021Q) && type != bpf_htons(ETH_P_8021AD)) break;
  }
  at += sizeof type;
  if (type == bpf_htons(ETH_P_IP)) {
    struct iphdr ip;
    if (bpf_skb_load_bytes(packet, at, &ip, sizeof ip) != 0 || ip.protocol != IPPROTO_UDP) return 0;
    flow->destination.in6_u.u6_addr32[3] = ip.daddr;
    return (ip.frag_off & bpf_htons(kFragmentBits)) == 0 ? at + 4 * ip.ihl : 0;
  }
  struct ipv6hdr ip;
  if (type != bpf_htons(ETH_P_IPV6) || bpf_skb_load_bytes(packet, at, &ip, sizeof ip) != 0) return 0;
  flow->destination = ip.daddr;
  return ip.nexthdr == IPPROTO_UDP ? at + sizeof ip : 0;
}

static __always_inline bool carries_data(__u8 opcode) {
  return opcode <= kLastSendOrWrite || opcode == kSendLastWithInvalidate || opcode == kSendOnlyWithInvalidate;
}

static __always_inline bool is_request(__u8 opcode) {
  return carries_data(opcode) || opcode == kReadRequest || opcode == kCompareAndSwap || opcode == kFetchAndAdd;
}

// Sequence numbers wrap.
static __always_inline bool is_before(__u32 number, __u32 other) {
  return other != kNoNumber && ((number - other) & kNumberMask) > kNumberMask / 2;
}

static __always_inline void repeat(struct __sk_buff* packet, __u32 copies, __u64* count, __u64* bytes) {
  if (copies != 0) __sync_fetch_and_add(count, 1);
  for (__u32 copy = 0; copy < copies && copy < kMostCopies; ++copy) {
    if (bpf_clone_redirect(packet, packet->ifindex, 0) == 0) __sync_fetch_and_add(bytes, packet->len);
  }
}

// Each copy passes through here too, as do those of earlier switches. It has the number just seen, and is left alone.
SEC("tc")
int baton_repeat(struct __sk_buff* packet) {
  struct Flow flow = {};
  struct Headers headers;
  const __u32 at = find_udp(packet, &flow);
  if (at == 0 || bpf_skb_load_bytes(packet, at, &headers, offsetof(struct Headers, syndrome) + 1) != 0 ||
      headers.udp.dest != bpf_htons(kRocePort)) {
    return TC_ACT_UNSPEC;
  }
  const bool is_nak = headers.opcode == kAcknowledge && headers.syndrome == kSequenceError;
  if (!is_nak && !is_request(headers.opcode)) return TC_ACT_UNSPEC;

  flow.queue_pair = bpf_ntohl(headers.queue_pair) & kNumberMask;
  struct Seen* seen = bpf_map_lookup_elem(&flows, &flow);
  if (!seen) {
    const struct Seen nothing = {kNoNumber, kNoNumber};
    bpf_map_update_elem(&flows, &flow, &nothing, BPF_NOEXIST);
    seen = bpf_map_lookup_elem(&flows, &flow);
  }
  const __u32 first = 0;
  struct Ledger* own = bpf_map_lookup_elem(&ledger, &first);
  if (!seen || !own) return TC_ACT_UNSPEC;

  const __u32 number = bpf_ntohl(headers.number) & kNumberMask;
  __u32* last = is_nak ? &seen->nak : &seen->request;
  const __u32 before = *last;
  *last = number;
  if (is_nak && number != before) repeat(packet, own->nak_copies, &own->naks, &own->bytes);
  // A repeated read would be answered again in full.
  if (carries_data(headers.opcode) && is_before(number, before)) {
    repeat(packet, own->resend_copies, &own->resends, &own->bytes);
  }
  return TC_ACT_UNSPEC;
}
