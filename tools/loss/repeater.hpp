// Puts the switch program, repeater.bpf.c, on the ports of a Linux bridge or router, and takes it off.
#pragma once

#include <string>
#include <vector>

#include "transport/loss_model.hpp"

namespace baton::loss {

// It stays after this process has ended, and takes the place of an earlier one. Only the remedies' copies count.
void attach(const std::vector<std::string>& interfaces, const transport::loss::Remedies& remedies);
// Prints what it has repeated on each.
void detach(const std::vector<std::string>& interfaces);

}  // namespace baton::loss
