// Shows whether anything costs more as there is more of it. It is a plain MPI program, for two ranks.
//
// Each case runs with a usual number of objects, and with ten and a hundred times as many. It prints microseconds for
// each object. Arguments name the cases to run.
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

namespace {

int peer = 0;

using Requests = std::vector<MPI_Request>;

void wait_for(Requests& requests) {
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

// Sends go in the opposite order to receives. `late` has them arrive before the receives are posted.
void exchange(int count, int bytes, int source, bool late, decltype(MPI_Isend)* send = MPI_Isend) {
  const std::vector<char> out(bytes);
  std::vector<char> in(std::size_t{1} * bytes * count);
  Requests requests(2 * static_cast<std::size_t>(count));
  for (const bool sending : {late, !late}) {
    for (int tag = 0; tag < count; ++tag) {
      if (sending) {
        send(out.data(), bytes, MPI_CHAR, peer, count - 1 - tag, MPI_COMM_WORLD, &requests[count + tag]);
      } else {
        MPI_Irecv(&in[std::size_t{1} * bytes * tag], bytes, MPI_CHAR, source, tag, MPI_COMM_WORLD, &requests[tag]);
      }
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  wait_for(requests);
}

void cancel_receives(int count) {
  Requests requests(count);
  for (MPI_Request& request : requests) MPI_Irecv(nullptr, 0, MPI_CHAR, peer, 0, MPI_COMM_WORLD, &request);
  std::for_each(requests.rbegin(), requests.rend(), [](MPI_Request& request) { MPI_Cancel(&request); });
  wait_for(requests);
}

void buffer_sends(int count) {
  constexpr int kBytes = 70'000;
  std::vector<char> data(kBytes);
  std::vector<char> room(std::size_t{kBytes + MPI_BSEND_OVERHEAD} * count);
  MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
  for (int sent = 0; sent < count; ++sent) MPI_Bsend(data.data(), kBytes, MPI_CHAR, peer, 0, MPI_COMM_WORLD);
  for (int got = 0; got < count; ++got) {
    MPI_Recv(data.data(), kBytes, MPI_CHAR, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  void* address = nullptr;
  int size = 0;
  MPI_Buffer_detach(&address, &size);
}

void reduce_at_once(int count) {
  std::vector<int> values(count);
  Requests requests(count);
  for (int at = 0; at < count; ++at) {
    if (peer == 0 && at == 0) MPI_Recv(nullptr, 0, MPI_CHAR, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, &values[at], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[at]);
  }
  if (peer == 1) MPI_Send(nullptr, 0, MPI_CHAR, peer, 0, MPI_COMM_WORLD);
  wait_for(requests);
}

void use_communicators(int count) {
  std::vector<MPI_Comm> comms(count);
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (MPI_Comm comm : comms) MPI_Barrier(comm);
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

void use_windows(int count) {
  std::vector<MPI_Win> windows(count);
  void* base = nullptr;
  for (MPI_Win& window : windows) MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
  for (MPI_Win window : windows) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
    MPI_Put(&count, 1, MPI_INT, peer, 0, 1, MPI_INT, window);
    MPI_Win_unlock(peer, window);
  }
  for (MPI_Win& window : windows) MPI_Win_free(&window);
}

void attach_regions(int count) {
  std::vector<double> memory(count);
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  for (double& region : memory) MPI_Win_attach(window, &region, sizeof region);
  for (double& region : memory) MPI_Win_detach(window, &region);
  MPI_Win_free(&window);
}

void allocate(int count) {
  std::vector<void*> blocks(count);
  for (void*& block : blocks) MPI_Alloc_mem(100, MPI_INFO_NULL, &block);
  for (int at = 0; at < count; at += 2) MPI_Free_mem(blocks[at]);
  for (int at = 0; at < count; at += 2) MPI_Alloc_mem(200, MPI_INFO_NULL, &blocks[at]);
  for (void* block : blocks) MPI_Free_mem(block);
}

// Each level is a record of the level below and one more integer, after a gap.
void nest_datatypes(int depth) {
  MPI_Datatype type = MPI_INT;
  for (int level = 1; level <= depth; ++level) {
    const std::vector<int> lengths{1, 1};
    const std::vector<MPI_Aint> places{0, MPI_Aint{8} * level};
    std::vector<MPI_Datatype> parts{type, MPI_INT};
    MPI_Type_create_struct(2, lengths.data(), places.data(), parts.data(), &type);
    if (level > 1) MPI_Type_free(parts.data());
  }
  MPI_Type_commit(&type);
  std::vector<double> data(depth + 1);
  MPI_Sendrecv_replace(data.data(), 1, type, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Type_free(&type);
}

void scatter_blocks(int count) {
  std::vector<int> places(count);
  for (int at = 0; at < count; ++at) places[at] = 4 * (count - 1 - at) + at % 3;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(count, 1, places.data(), MPI_INT, &type);
  MPI_Type_commit(&type);
  std::vector<int> data(std::size_t{4} * count);
  MPI_Sendrecv_replace(data.data(), 1, type, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Type_free(&type);
}

void set_attributes(int count) {
  std::vector<int> keys(count);
  for (int& key : keys) {
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &key);
  }
  use_communicators(1);
  for (int& key : keys) {
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);
  }
}

struct Case {
  const char* name;
  int usual;
  void (*run)(int count);
};

const std::vector<Case> kCases{
    {"posted", 1000, [](int count) { exchange(count, 8, peer, false); }},
    {"posted-any-source", 1000, [](int count) { exchange(count, 8, MPI_ANY_SOURCE, false); }},
    {"posted-large", 20, [](int count) { exchange(count, 70'000, peer, false); }},
    {"unexpected", 1000, [](int count) { exchange(count, 8, peer, true); }},
    {"unexpected-large", 20, [](int count) { exchange(count, 70'000, peer, true); }},
    {"synchronous", 1000, [](int count) { exchange(count, 8, peer, true, MPI_Issend); }},
    {"cancelled", 1000, cancel_receives},
    {"buffered", 20, buffer_sends},
    {"collectives", 200, reduce_at_once},
    {"communicators", 200, use_communicators},
    {"windows", 100, use_windows},
    {"regions", 200, attach_regions},
    {"allocations", 1000, allocate},
    {"datatype-depth", 20, nest_datatypes},
    {"datatype-blocks", 10'000, scatter_blocks},
    {"attributes", 100, set_attributes},
};

double microseconds_each(const Case& one, int count) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  one.run(count);
  MPI_Barrier(MPI_COMM_WORLD);
  return 1e6 * (MPI_Wtime() - start) / count;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &peer);
  peer = 1 - peer;
  const std::vector<std::string> wanted(argv + 1, argv + argc);
  if (peer == 1) std::printf("%-20s %8s %10s %10s %10s\n", "case", "usual", "x1", "x10", "x100");
  for (const Case& one : kCases) {
    if (!wanted.empty() && std::find(wanted.begin(), wanted.end(), one.name) == wanted.end()) continue;
    one.run(one.usual);
    if (peer == 1) std::printf("%-20s %8d", one.name, one.usual);
    for (const int factor : {1, 10, 100}) {
      const double each = microseconds_each(one, factor * one.usual);
      if (peer == 1) std::printf(" %10.3f%s", each, factor == 100 ? "\n" : "");
      std::fflush(stdout);
    }
  }
  MPI_Finalize();
}
