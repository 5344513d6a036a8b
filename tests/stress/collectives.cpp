// A few collectives in flight at once, each in any of its three forms.
#include <array>
#include <deque>

#include "round.hpp"

namespace baton::stress {
namespace {

struct Flight {
  const char* name = "";
  Words in{};
  Words out{};
  Words wanted{};
  std::array<std::vector<int>, 4> lists{};
  MPI_Request request = MPI_REQUEST_NULL;
};

class Starter {
 public:
  Starter(Round& round, Flight& flight) : round_(round), flight_(flight) {}

  void operator()(const char* name, auto blocking, auto nonblocking, auto persistent, auto... arguments) {
    flight_.name = name;
    const int form = round_.below(4);
    if (form == 0) {
      nonblocking(arguments..., round_.comm, &flight_.request);
    } else if (form == 1) {
      persistent(arguments..., round_.comm, MPI_INFO_NULL, &flight_.request);
      MPI_Start(&flight_.request);
    } else {
      blocking(arguments..., round_.comm);
    }
  }

 private:
  Round& round_;
  Flight& flight_;
};

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

void start_uneven_exchange(Round& round, Flight& flight, int name) {
  auto& [send_counts, send_places, receive_counts, receive_places] = flight.lists;
  for (int source = 0; source < round.size; ++source) {
    for (int destination = 0; destination < round.size; ++destination) {
      const int count = round.length(16);
      if (source == round.rank) {
        send_counts.push_back(count);
        send_places.push_back(static_cast<int>(flight.in.size()));
        append(flight.in, round.pattern(name, source, count, destination));
      }
      if (destination == round.rank) {
        receive_counts.push_back(count);
        receive_places.push_back(static_cast<int>(flight.wanted.size()));
        append(flight.wanted, round.pattern(name, source, count, destination));
      }
    }
  }
  flight.out.resize(flight.wanted.size());
  Starter(round, flight)("alltoallv", MPI_Alltoallv, MPI_Ialltoallv, MPI_Alltoallv_init, flight.in.data(),
                         send_counts.data(), send_places.data(), MPI_UINT64_T, flight.out.data(), receive_counts.data(),
                         receive_places.data(), MPI_UINT64_T);
}

void start(Round& round, Flight& flight, int name) {
  const int kind = round.below(11);
  if (kind == 0) return start_uneven_exchange(round, flight, name);
  const int count = round.length(18);
  const int root = round.below(round.size);
  const int all = count * round.size;
  const MPI_Datatype word = MPI_UINT64_T;  // NOLINT(misc-misplaced-const)
  Starter call(round, flight);
  const auto prepare = [&](int in, Words wanted) {
    flight.in = round.pattern(name, round.rank, in);
    flight.wanted = std::move(wanted);
    flight.out.resize(flight.wanted.size());
  };
  const auto from_each = [&](int first) {
    Words words;
    for (int author = 0; author < round.size; ++author) append(words, round.pattern(name, author, count, first));
    return words;
  };
  Words& in = flight.in;
  Words& out = flight.out;
  switch (kind) {
    case 1:
      prepare(count, round.pattern(name, root, count));
      out = in;
      return call("bcast", MPI_Bcast, MPI_Ibcast, MPI_Bcast_init, out.data(), count, word, root);
    case 2:
      prepare(count, round.sum(name, round.size, count));
      out = in;
      return call("allreduce", MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init,
                  round.below(2) == 0 ? MPI_IN_PLACE : in.data(), out.data(), count, word, MPI_SUM);
    case 3:
      prepare(count, round.rank == root ? round.sum(name, round.size, count) : Words());
      return call("reduce", MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, in.data(), out.data(), count, word, MPI_SUM,
                  root);
    case 4:
      prepare(count, round.sum(name, round.rank + 1, count));
      return call("scan", MPI_Scan, MPI_Iscan, MPI_Scan_init, in.data(), out.data(), count, word, MPI_SUM);
    case 5:
      prepare(all, round.sum(name, round.size, count, count * round.rank));
      return call("reduce_scatter_block", MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block,
                  MPI_Reduce_scatter_block_init, in.data(), out.data(), count, word, MPI_SUM);
    case 6:
      prepare(count, from_each(0));
      return call("allgather", MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, in.data(), count, word, out.data(),
                  count, word);
    case 7:
      prepare(all, from_each(count * round.rank));
      return call("alltoall", MPI_Alltoall, MPI_Ialltoall, MPI_Alltoall_init, in.data(), count, word, out.data(), count,
                  word);
    case 8:
      prepare(count, round.rank == root ? from_each(0) : Words());
      return call("gather", MPI_Gather, MPI_Igather, MPI_Gather_init, in.data(), count, word, out.data(), count, word,
                  root);
    case 9:
      prepare(all, round.pattern(name, root, count, count * round.rank));
      return call("scatter", MPI_Scatter, MPI_Iscatter, MPI_Scatter_init, in.data(), count, word, out.data(), count,
                  word, root);
    default:
      return call("barrier", MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init);
  }
}

}  // namespace

void run_collectives(Round& round) {
  std::deque<Flight> flights;
  for (int name = round.below(4); name >= 0; --name) start(round, flights.emplace_back(), name);
  for (; !flights.empty(); flights.pop_back()) {
    if (round.own_below(2) == 0) std::swap(flights.front(), flights.back());
    Flight& flight = flights.back();
    MPI_Wait(&flight.request, MPI_STATUS_IGNORE);
    if (flight.request != MPI_REQUEST_NULL) MPI_Request_free(&flight.request);
    round.expect(flight.name, flight.out, flight.wanted);
  }
}

}  // namespace baton::stress
