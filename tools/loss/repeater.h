// What the switch program shares with the command that attaches it.
#pragma once

#include <linux/types.h>

// The one entry of the map "ledger".
struct Ledger {
  // Set before the program is attached.
  __u32 nak_copies;
  __u32 resend_copies;
  // What it has repeated, and the bytes of the copies.
  __u64 naks;
  __u64 resends;
  __u64 bytes;
};
