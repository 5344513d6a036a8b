// Times every collective in plain MPI. Usage: collectives NAME:BYTES...   Prints "NAME:BYTES microseconds placement".
//
// BYTES is the size of one block, or of the vector in a broadcast, reduce, allreduce or scan. Calls run back to back,
// the root moves on each time, and each rank touches every cache line of its input in between, as a program that
// computes would; that is timed too. A name that starts with "i" is the nonblocking call and its wait.
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "placement.hpp"

namespace {

int rank = 0;
int ranks = 0;

double microseconds() { return 1e6 * MPI_Wtime(); }

double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

double largest(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

struct Arguments {
  explicit Arguments(long bytes)
      : count(static_cast<int>(std::max(1L, bytes / 8))),
        in(static_cast<std::size_t>(count) * ranks),
        out(in.size()),
        counts(ranks, count),
        types(ranks, MPI_DOUBLE) {
    for (int i = 0; i < ranks; ++i) {
      starts.push_back(i * count);
      byte_starts.push_back(8 * i * count);
    }
  }

  // Makes the first `blocks` of the input this core's own again.
  double* fresh(int blocks) {
    for (std::size_t i = 0; i < static_cast<std::size_t>(count) * blocks; i += 8) in[i] = root;
    return in.data();
  }
  double* fresh_at_root(int blocks) { return fresh(rank == root ? blocks : 0); }

  int count;
  int root = 0;
  std::vector<double> in;
  std::vector<double> out;
  std::vector<int> counts;
  std::vector<int> starts;
  std::vector<int> byte_starts;
  std::vector<MPI_Datatype> types;
  bool blocking = true;

  template <class... Rest>
  void call(auto wait_form, auto start_form, Rest... rest) const {
    if (blocking) return static_cast<void>(wait_form(rest..., MPI_COMM_WORLD));
    MPI_Request request = MPI_REQUEST_NULL;
    start_form(rest..., MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
};

void (*find_collective(const std::string& name))(Arguments&) {
  static MPI_Datatype type = MPI_DOUBLE;
  static const std::map<std::string, void (*)(Arguments&)> table = {
      {"barrier", [](Arguments& a) { a.call(MPI_Barrier, MPI_Ibarrier); }},
      {"bcast", [](Arguments& a) { a.call(MPI_Bcast, MPI_Ibcast, a.fresh_at_root(1), a.count, type, a.root); }},
      {"gather",
       [](Arguments& a) {
         a.call(MPI_Gather, MPI_Igather, a.fresh(1), a.count, type, a.out.data(), a.count, type, a.root);
       }},
      {"gatherv",
       [](Arguments& a) {
         a.call(MPI_Gatherv, MPI_Igatherv, a.fresh(1), a.count, type, a.out.data(), a.counts.data(), a.starts.data(),
                type, a.root);
       }},
      {"scatter",
       [](Arguments& a) {
         a.call(MPI_Scatter, MPI_Iscatter, a.fresh_at_root(ranks), a.count, type, a.out.data(), a.count, type, a.root);
       }},
      {"scatterv",
       [](Arguments& a) {
         a.call(MPI_Scatterv, MPI_Iscatterv, a.fresh_at_root(ranks), a.counts.data(), a.starts.data(), type,
                a.out.data(), a.count, type, a.root);
       }},
      {"allgather",
       [](Arguments& a) {
         a.call(MPI_Allgather, MPI_Iallgather, a.fresh(1), a.count, type, a.out.data(), a.count, type);
       }},
      {"allgatherv",
       [](Arguments& a) {
         a.call(MPI_Allgatherv, MPI_Iallgatherv, a.fresh(1), a.count, type, a.out.data(), a.counts.data(),
                a.starts.data(), type);
       }},
      {"alltoall",
       [](Arguments& a) {
         a.call(MPI_Alltoall, MPI_Ialltoall, a.fresh(ranks), a.count, type, a.out.data(), a.count, type);
       }},
      {"alltoallv",
       [](Arguments& a) {
         a.call(MPI_Alltoallv, MPI_Ialltoallv, a.fresh(ranks), a.counts.data(), a.starts.data(), type, a.out.data(),
                a.counts.data(), a.starts.data(), type);
       }},
      {"alltoallw",
       [](Arguments& a) {
         a.call(MPI_Alltoallw, MPI_Ialltoallw, a.fresh(ranks), a.counts.data(), a.byte_starts.data(), a.types.data(),
                a.out.data(), a.counts.data(), a.byte_starts.data(), a.types.data());
       }},
      {"reduce",
       [](Arguments& a) { a.call(MPI_Reduce, MPI_Ireduce, a.fresh(1), a.out.data(), a.count, type, MPI_SUM, a.root); }},
      {"allreduce",
       [](Arguments& a) { a.call(MPI_Allreduce, MPI_Iallreduce, a.fresh(1), a.out.data(), a.count, type, MPI_SUM); }},
      {"reduce_scatter",
       [](Arguments& a) {
         a.call(MPI_Reduce_scatter, MPI_Ireduce_scatter, a.fresh(ranks), a.out.data(), a.counts.data(), type, MPI_SUM);
       }},
      {"reduce_scatter_block",
       [](Arguments& a) {
         a.call(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, a.fresh(ranks), a.out.data(), a.count, type,
                MPI_SUM);
       }},
      {"scan", [](Arguments& a) { a.call(MPI_Scan, MPI_Iscan, a.fresh(1), a.out.data(), a.count, type, MPI_SUM); }},
      {"exscan",
       [](Arguments& a) { a.call(MPI_Exscan, MPI_Iexscan, a.fresh(1), a.out.data(), a.count, type, MPI_SUM); }},
  };
  const auto found = table.find(name);
  if (found != table.end()) return found->second;
  std::fprintf(stderr, "collectives: there is no case '%s'\n", name.c_str());
  MPI_Abort(MPI_COMM_WORLD, 2);
  return nullptr;
}

// The median of five batches of at least 2 ms, at the slowest rank.
double time_collective(const std::string& name, long bytes) {
  Arguments arguments(bytes);
  arguments.blocking = name[0] != 'i';
  const auto collective = find_collective(name.substr(arguments.blocking ? 0 : 1));
  const auto batch = [&](long calls) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = microseconds();
    for (long i = 0; i < calls; ++i) {
      if (++arguments.root == ranks) arguments.root = 0;
      collective(arguments);
    }
    return largest(microseconds() - start);
  };
  long calls = 2;
  batch(ranks);
  while (batch(calls) < 2000) calls *= 2;
  std::vector<double> samples(5);
  for (double& sample : samples) sample = batch(calls) / static_cast<double>(calls);
  return median(samples);
}

// What rank 0 spends inside MPI when it starts an allreduce, computes for long enough, and waits. The others just wait.
double time_exposed(long bytes) {
  Arguments arguments(bytes);
  std::vector<double> samples(15);
  for (double& sample : samples) {
    const double* in = arguments.fresh(1);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Request request = MPI_REQUEST_NULL;
    const double start = microseconds();
    MPI_Iallreduce(in, arguments.out.data(), arguments.count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    const double started = microseconds();
    double computed = started;
    while (rank == 0 && computed < started + 100 + static_cast<double>(bytes) / 500) computed = microseconds();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    sample = rank == 0 ? started - start + microseconds() - computed : 0;
  }
  return largest(median(samples));
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Placement placement;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    const std::size_t colon = word.find(':');
    const std::string name = word.substr(0, colon);
    const long bytes = colon == std::string::npos ? 0 : std::stol(word.substr(colon + 1));
    const std::string before = placement.measure();
    const double time = name == "exposed" ? time_exposed(bytes) : time_collective(name, bytes);
    const bool stayed = placement.measure() == before;
    if (rank == 0) std::printf("%s %.4f %s\n", word.c_str(), time, stayed ? before.c_str() : "moved");
  }
  MPI_Finalize();
}
