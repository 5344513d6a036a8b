// One plain-MPI benchmark that any MPI library can run, so that all are timed on the same work.
// Usage: mpiexec -n N yardstick CASE[:SIZE]...    Prints "case microseconds placement"; lower is better.
// Buffers come from malloc and carry fresh data. Each case ends with a transfer that is checked word by word.
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "placement.hpp"

namespace {

using Words = std::vector<long>;
constexpr long kSteadyRounds = 31;  // timed, after as many to warm up
int rank, ranks, peer;

double now_us() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double thread_cpu_us() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e6 * static_cast<double>(time.tv_sec) + 1e-3 * static_cast<double>(time.tv_nsec);
}

// Returns the processor time it got, so that a helper thread which takes this core counts as overhead.
double compute_for(double us) {
  const double start = now_us(), cpu_start = thread_cpu_us();
  while (now_us() < start + us) {
  }
  const double cpu = thread_cpu_us() - cpu_start, wall = now_us() - start;
  return wall - cpu > 5 ? cpu : wall;
}

void require(bool ok, const char* what) {
  if (ok) return;
  std::fprintf(stderr, "yardstick: wrong result in %s on rank %d\n", what, rank);
  MPI_Abort(MPI_COMM_WORLD, 3);
}

double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

double slowest(double us) {
  MPI_Allreduce(MPI_IN_PLACE, &us, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return us;
}

// Median time of one step over five batches of at least 5 ms each.
template <class Step>
double time_per_step(Step step) {
  const auto batch = [&](long steps) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = now_us();
    for (long i = 0; i < steps; ++i) step();
    return slowest(now_us() - start);
  };
  batch(2);
  long steps = 1;
  while (batch(steps) < 5e3) steps *= 2;
  std::vector<double> samples(5);
  for (double& sample : samples) sample = batch(steps) / static_cast<double>(steps);
  return median(samples);
}

int words_in(long bytes) { return static_cast<int>(std::max(1L, bytes / 8)); }

long word_of(long sender, size_t at) { return (sender + 1) * 100000007 + static_cast<long>(at); }

template <class T>
void sign(std::vector<T>& data) {
  for (size_t at = 0; at < data.size(); ++at) data[at] = static_cast<T>(word_of(rank, at));
}

template <class T, class Expected>
void require_all(const std::vector<T>& data, const char* what, Expected expected) {
  for (size_t at = 0; at < data.size(); ++at) require(data[at] == static_cast<T>(expected(at)), what);
}

// One-way time of every `stride`th word of an array, echoed from the buffer it arrived in.
double echo(int words, size_t stride, int count, MPI_Datatype type) {
  Words data(words * stride);
  const size_t last = data.size() - stride;
  long hops = 0;
  const auto send = [&] {
    data[0] = data[last] = ++hops;
    MPI_Send(data.data(), count, type, peer, 0, MPI_COMM_WORLD);
  };
  const auto receive = [&] {
    MPI_Recv(data.data(), count, type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(data[0] == ++hops && data[last] == hops, "echo");
  };
  const double round_trip = time_per_step([&] {
    if (rank == 0) {
      send();
      receive();
    } else {
      receive();
      send();
    }
  });
  sign(data);
  if (rank == 0)
    MPI_Send(data.data(), count, type, peer, 0, MPI_COMM_WORLD);
  else
    MPI_Recv(data.data(), count, type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  require_all(data, "echo", [&](size_t at) { return word_of(at % stride == 0 ? 0 : rank, at); });
  return round_trip / 2;
}

double pingpong(long bytes) { return echo(words_in(bytes), 1, words_in(bytes), MPI_LONG); }

// As pingpong, but each side reads all that arrives and writes all of a separate reply, as programs do.
double relay(long bytes) {
  const int words = words_in(bytes);
  Words out(words), in(words);
  long round = 0;
  const auto send = [&] {
    std::fill(out.begin(), out.end(), round);
    MPI_Send(out.data(), words, MPI_LONG, peer, 0, MPI_COMM_WORLD);
  };
  const auto receive = [&] {
    MPI_Recv(in.data(), words, MPI_LONG, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(std::reduce(in.begin(), in.end()) == round * words, "relay");
  };
  return time_per_step([&] {
           ++round;
           if (rank == 0) {
             send();
             receive();
           } else {
             receive();
             send();
           }
         }) /
         2;
}

// Every fourth word of an array, as the face of a grid is.
double strided(long bytes) {
  const int blocks = words_in(bytes);
  MPI_Datatype face;
  MPI_Type_vector(blocks, 1, 4, MPI_LONG, &face);
  MPI_Type_commit(&face);
  const double us = echo(blocks, 4, 1, face);
  MPI_Type_free(&face);
  return us;
}

// Time per message with `depth` in flight; `reversed` sends them against the order of the receives.
double windowed(long bytes, int depth, bool reversed) {
  const int words = words_in(bytes);
  Words data(static_cast<size_t>(words) * depth);
  std::vector<MPI_Request> requests(depth);
  const auto slot = [&](int i) { return &data[static_cast<size_t>(i) * words]; };
  const auto window = [&](auto produce) {
    if (rank == 0) {
      MPI_Recv(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      for (int i = 0; i < depth; ++i) {
        const int at = reversed ? depth - 1 - i : i;
        produce(at);
        MPI_Isend(slot(at), words, MPI_LONG, peer, 1 + at, MPI_COMM_WORLD, &requests[i]);
      }
    } else {
      for (int i = 0; i < depth; ++i) MPI_Irecv(slot(i), words, MPI_LONG, peer, 1 + i, MPI_COMM_WORLD, &requests[i]);
      MPI_Send(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    }
    MPI_Waitall(depth, requests.data(), MPI_STATUSES_IGNORE);
  };
  long round = 0;
  const double us = time_per_step([&] {
    ++round;
    window([&](int at) {
      for (int w = 0; w < words; w += 8) slot(at)[w] = round + at;
    });
    for (int i = 0; i < depth; ++i) require(slot(i)[0] == round + i, "windowed");
  });
  sign(data);
  window([](int) {});
  require_all(data, "windowed", [](size_t at) { return word_of(0, at); });
  return us / depth;
}

// Time that one side spends inside MPI when it posts, computes for long enough, then waits,
// while the other side is in a blocking call. Perfect overlap brings it to zero.
double exposed(long bytes, int computing_rank, bool computing_rank_first) {
  const int words = words_in(bytes);
  Words data(words);
  const double head_start = 30, work = 100 + static_cast<double>(bytes) / 1000;
  std::vector<double> samples;
  for (long round = 1; round <= 2 * kSteadyRounds; ++round) {
    if (rank == 0) std::fill(data.begin(), data.end(), round);
    MPI_Barrier(MPI_COMM_WORLD);
    if ((rank == computing_rank) != computing_rank_first) compute_for(head_start);
    MPI_Request request;
    double inside = -now_us();
    if (rank == 0)
      MPI_Isend(data.data(), words, MPI_LONG, peer, 0, MPI_COMM_WORLD, &request);
    else
      MPI_Irecv(data.data(), words, MPI_LONG, peer, 0, MPI_COMM_WORLD, &request);
    if (rank == computing_rank) inside -= compute_for(work);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    inside += now_us();
    require(std::count(data.begin(), data.end(), round) == words, "exposed");
    if (round > kSteadyRounds) samples.push_back(rank == computing_rank ? inside : 0);
  }
  return slowest(median(samples));
}

// All that the busier rank of an unbalanced halo exchange spends per step besides its computation:
// packing, MPI and unpacking, so that a cost which is only moved into the cache still counts.
double halo(long bytes) {
  const int words = words_in(bytes);
  Words out(words), in(words);
  const double work = rank == 0 ? 100 + static_cast<double>(bytes) / 500 : 20;
  std::vector<double> samples;
  for (long round = 1; round <= 2 * kSteadyRounds; ++round) {
    const double start = now_us();
    std::fill(out.begin(), out.end(), round + rank);
    MPI_Request requests[2];
    MPI_Irecv(in.data(), words, MPI_LONG, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out.data(), words, MPI_LONG, peer, 0, MPI_COMM_WORLD, &requests[1]);
    const double computed = compute_for(work);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    require(std::reduce(in.begin(), in.end()) == (round + peer) * words, "halo");
    if (round > kSteadyRounds) samples.push_back(rank == 0 ? now_us() - start - computed : 0);
  }
  return slowest(median(samples));
}

// One-way time of a small message into a buffer posted for a large one, so that every offer of it is in vain.
double missed_offer(long bytes) {
  const int words = words_in(bytes);
  Words in(words_in(1 << 20)), out(words);
  long round = 0;
  const auto send = [&] { MPI_Send(out.data(), words, MPI_LONG, peer, 0, MPI_COMM_WORLD); };
  return time_per_step([&] {
           out.back() = ++round;
           MPI_Request request;
           MPI_Irecv(in.data(), static_cast<int>(in.size()), MPI_LONG, peer, 0, MPI_COMM_WORLD, &request);
           if (rank == 0) send();
           MPI_Wait(&request, MPI_STATUS_IGNORE);
           if (rank == 1) send();
           require(in[words - 1] == round, "missed-offer");
         }) /
         2;
}

// All ranks send and receive at once, each passing on what it last received.
double exchange(long bytes) {
  const int words = words_in(bytes), next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
  Words out(words), in(words);
  const auto shift = [&] {
    MPI_Sendrecv(out.data(), words, MPI_LONG, next, 0, in.data(), words, MPI_LONG, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  };
  long round = 0;
  const double us = time_per_step([&] {
    out.front() = out.back() = ++round;
    shift();
    require(in.front() == round && in.back() == round, "exchange");
    out.swap(in);
  });
  sign(out);
  shift();
  require_all(in, "exchange", [&](size_t at) { return word_of(previous, at); });
  return us;
}

double allreduce(long bytes) {
  const int words = words_in(bytes);
  std::vector<double> in(words), out(words);
  const auto sum = [&] { MPI_Allreduce(in.data(), out.data(), words, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); };
  const double us = time_per_step([&] {
    in.front() = in.back() = 1;
    sum();
    require(out.front() == ranks && out.back() == ranks, "allreduce");
    in.swap(out);
  });
  sign(in);
  sum();
  require_all(out, "allreduce", [](size_t at) { return ranks * (word_of(0, at) + word_of(ranks - 1, at)) / 2; });
  return us;
}

double bcast(long bytes) {
  const int words = words_in(bytes);
  Words data(words);
  long round = 0;
  const double us = time_per_step([&] {
    const int root = static_cast<int>(++round % ranks);
    if (rank == root) data.front() = data.back() = round;
    MPI_Bcast(data.data(), words, MPI_LONG, root, MPI_COMM_WORLD);
    require(data.front() == round && data.back() == round, "bcast");
  });
  sign(data);
  MPI_Bcast(data.data(), words, MPI_LONG, 0, MPI_COMM_WORLD);
  require_all(data, "bcast", [](size_t at) { return word_of(0, at); });
  return us;
}

double alltoall(long bytes) {
  const int words = words_in(bytes);
  Words out(static_cast<size_t>(words) * ranks), in(out.size());
  const auto transpose = [&] { MPI_Alltoall(out.data(), words, MPI_LONG, in.data(), words, MPI_LONG, MPI_COMM_WORLD); };
  long round = 0;
  const double us = time_per_step([&] {
    ++round;
    for (long to = 0; to < ranks; ++to) out[to * words] = round + rank;
    transpose();
    for (long from = 0; from < ranks; ++from) require(in[from * words] == round + from, "alltoall");
    out.swap(in);
  });
  sign(out);
  transpose();
  require_all(in, "alltoall", [&](size_t at) { return word_of(at / words, 1L * rank * words + at % words); });
  return us;
}

double barrier(long) {
  return time_per_step([] { MPI_Barrier(MPI_COMM_WORLD); });
}

double split(long) {
  return time_per_step([] {
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &part);
    int place;
    MPI_Comm_rank(part, &place);
    require(place == ranks - 1 - rank, "split");
    MPI_Comm_free(&part);
  });
}

// Processor time that a rank burns while it waits 200 ms for a message.
double idle(long) {
  MPI_Barrier(MPI_COMM_WORLD);
  const std::clock_t start = std::clock();
  if (rank == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    MPI_Send(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  return slowest(1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}

struct Case {
  bool needs_two_ranks;
  std::function<double(long)> run;
};

const std::map<std::string, Case> cases = {
    {"pingpong", {true, pingpong}},
    {"relay", {true, relay}},
    {"strided", {true, strided}},
    {"stream", {true, [](long bytes) { return windowed(bytes, bytes > 65536 ? 8 : 64, false); }}},
    {"deepqueue", {true, [](long depth) { return windowed(8, static_cast<int>(depth), true); }}},
    {"recv-early", {true, [](long bytes) { return exposed(bytes, 1, true); }}},
    {"recv-late", {true, [](long bytes) { return exposed(bytes, 1, false); }}},
    {"send-early", {true, [](long bytes) { return exposed(bytes, 0, true); }}},
    {"send-late", {true, [](long bytes) { return exposed(bytes, 0, false); }}},
    {"halo", {true, halo}},
    {"missed-offer", {true, missed_offer}},
    {"idle", {true, idle}},
    {"exchange", {false, exchange}},
    {"allreduce", {false, allreduce}},
    {"bcast", {false, bcast}},
    {"alltoall", {false, alltoall}},
    {"barrier", {false, barrier}},
    {"split", {false, split}},
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  peer = 1 - rank;
  Placement placement;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    const size_t colon = word.find(':');
    const auto found = cases.find(word.substr(0, colon));
    if (found == cases.end() || (found->second.needs_two_ranks && ranks != 2)) {
      std::fprintf(stderr, "yardstick: no case '%s' for %d ranks\n", word.c_str(), ranks);
      MPI_Abort(MPI_COMM_WORLD, 2);
    }
    const std::string before = placement.measure();
    const double us = found->second.run(colon == std::string::npos ? 0 : std::atol(&word[colon + 1]));
    const bool stayed = placement.measure() == before;
    if (rank == 0) std::printf("%s %.4f %s\n", word.c_str(), us, stayed ? before.c_str() : "moved");
    std::fflush(stdout);
  }
  MPI_Finalize();
}
