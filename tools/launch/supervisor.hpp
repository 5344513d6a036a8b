#pragma once

#include <sys/types.h>

#include <csignal>

#include "launch/plan.hpp"

namespace baton::launch {

struct Signals {
  sigset_t handled;  // blocked, to be read one at a time
  sigset_t blocked_at_start;
};

// Whether the terminal sent it, and so every process of the job has had it already.
constexpr bool is_from_keyboard(int signal, int code) {
  return code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
}

// Starts the ranks, watches them to the end, and returns the job's exit status. It ends the job if `parent` dies.
int supervise(const Plan& plan, const Signals& signals, pid_t parent);

}  // namespace baton::launch
