// The functions through which the C++ API enters the library. They are not for programs, and may change.
// Each returns MPI_SUCCESS or an MPI error code, and calls no error handler. Sizes are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../mpi.h"

#ifndef BATON_ABI_STANDARD
#error "Baton's C++ API needs Baton's mpi.h for the standard ABI"
#endif

namespace baton::entry {

struct Comm;

// A communicator, with one reference to its object. `object` is null for none.
struct Membership {
  Comm* object = nullptr;
  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
};

struct Envelope {
  int source = MPI_ANY_SOURCE;
  int tag = MPI_ANY_TAG;
  std::size_t bytes = 0;
  bool cancelled = false;
};

enum class Pattern : int {
  kBroadcast,
  kGather,
  kScatter,
  kAllgather,
  kAlltoall,
  kReduce,
  kAllreduce,
  kScan,
  kExclusiveScan,
};

// Either `op` on `type`, or `combine`, which sets right[i] = left[i] op right[i] at any alignment.
struct Reduction {
  MPI_Op op = MPI_OP_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  void (*combine)(const std::byte* left, std::byte* right, std::size_t count) = nullptr;
};

struct Side {
  const void* data = nullptr;
  std::size_t items = 0;
};

// A call is in place if both sides have the same data.
struct Collective {
  Pattern pattern;
  std::size_t item_size = 1;
  Side in{};
  Side out{};
  int root = 0;
  Reduction reduction{};
};

// Gives room for a message, or returns false if one of that size is not wanted.
using MakeRoom = bool (*)(void* state, std::size_t bytes, void** room);

// A process's hold on a channel.
struct Attachment;

struct Blueprint {
  std::size_t frame_bytes;
  int frames;
  const char* const* stages;
  std::size_t stage_count;
  bool drops_oldest;
  bool huge_pages;
};

// A frame, with one reference to its attachment. That is null for none.
struct Loan {
  Attachment* attachment = nullptr;
  int frame = 0;
  std::byte* data = nullptr;
  std::size_t capacity = 0;
  std::size_t bytes = 0;
  std::uint64_t tag = 0;
  std::uint64_t number = 0;
};

struct Tally {
  std::uint64_t waiting = 0;
  std::uint64_t held = 0;
  std::uint64_t dropped = 0;
  std::uint64_t lost = 0;
};

struct Survey {
  Tally tally;
  std::uint64_t sent = 0;
  bool ended = false;
};

#pragma GCC visibility push(default)
extern "C" {

int baton_begin();
int baton_end();

int baton_join_world(Membership* result);
int baton_duplicate(MPI_Comm original, Membership* result);
int baton_split(Comm* comm, int color, int key, Membership* result);
int baton_leave(Membership* membership);

int baton_send(Comm* comm, const void* data, std::size_t bytes, int destination, int tag);
int baton_start_send(Comm* comm, const void* data, std::size_t bytes, int destination, int tag, MPI_Request* request);
int baton_receive(Comm* comm, void* data, std::size_t bytes, int source, int tag, Envelope* envelope);
int baton_start_receive(Comm* comm, void* data, std::size_t bytes, int source, int tag, MPI_Request* request);
int baton_receive_any_size(Comm* comm, MakeRoom make_room, void* state, int source, int tag, Envelope* envelope);

// These block if `request` is null.
int baton_barrier(Comm* comm, MPI_Request* request);
int baton_collective(Comm* comm, const Collective* call, MPI_Request* request);
// An allgather or alltoall with a count of items for each rank. The first has no `in_counts`.
int baton_uneven_collective(Comm* comm, const Collective* call, const std::size_t* in_counts,
                            const std::size_t* out_counts);

// A request that finishes, with or without an error, becomes MPI_REQUEST_NULL. `envelope` may be null.
int baton_wait(MPI_Request* request, Envelope* envelope);
int baton_test(MPI_Request* request, Envelope* envelope);
int baton_wait_all(MPI_Request* requests, std::size_t count);
// `index` is `count` if none is pending.
int baton_wait_any(MPI_Request* requests, std::size_t count, std::size_t* index, Envelope* envelope);
int baton_cancel(MPI_Request request);

// For <baton/algorithm.hpp>. The text is that of an algorithm's file.
int baton_check_algorithm(const char* text, std::size_t length, bool* keeps_order);
int baton_register_algorithm(MPI_Comm comm, const char* text, std::size_t length);

// For <baton/channel.hpp>. Times are in nanoseconds, and stage 0 is the source. `blueprint` may be null.
int baton_channel_open(const char* name, const Blueprint* blueprint, std::int64_t timeout, Attachment** result);
void baton_channel_retain(Attachment* attachment);
void baton_channel_release(Attachment* attachment);
void baton_channel_poll(Attachment* attachment, std::int64_t time);
int baton_channel_stage(Attachment* attachment, const char* name, int* stage);
int baton_channel_route(Attachment* attachment, const char* const* stages, std::size_t count);
int baton_channel_finish(Attachment* attachment);
int baton_channel_receive(Attachment* attachment, MPI_Comm comm, int source, int tag, std::uint64_t* count);
int baton_stage_send(Attachment* attachment, int stage, MPI_Comm comm, int destination, int tag, std::uint64_t* count);
int baton_stage_take(Attachment* attachment, int stage, std::int64_t timeout, Loan* loan);
int baton_stage_survey(Attachment* attachment, int stage, Survey* survey);
int baton_frame_pass(Loan* loan);
void baton_frame_release(const Loan* loan);
}
#pragma GCC visibility pop

}  // namespace baton::entry
