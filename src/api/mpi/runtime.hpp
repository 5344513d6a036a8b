// The one engine of the process, and whether MPI is in use.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace baton::message {
class Engine;
}

namespace baton::mpi {

// Raw storage, so that reaching the engine needs neither a pointer nor a guard.
[[gnu::visibility("hidden")]] extern std::byte engine_storage[];

// Valid once a communicator has resolved, or require_running() has returned. It is never destroyed.
inline message::Engine& engine() { return *static_cast<message::Engine*>(static_cast<void*>(engine_storage)); }

// MPI runs while it has a user: the world model, from MPI_Init to MPI_Finalize, or a session. A new session or a first
// MPI_Init makes it run again.
enum class Phase : std::uint8_t { kBeforeInit, kRunning, kFinalized };
inline constinit std::atomic<Phase> phase{Phase::kBeforeInit};

// For messages. Negative until this process has joined its job.
inline constinit int world_rank = -1;

// Reads the environment the first time that any interface starts.
void load_settings_once();

// Every level is safe, so the program gets the least one that is as much as it asks for.
int thread_level_for(int required);

const char* name_of_thread_level(int level);

void begin_use();
// After the last user's call, the process may exit without harming the others.
void end_use();

// The first throws unless MPI has a user, the second unless the world model is one.
void require_running();
void require_world();

}  // namespace baton::mpi
