// One rank of `baton bench collectives`. Sizes and bandwidths are as nccl-tests defines them.
#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <bit>
#include <cstdio>

#include "bench/collectives/array.hpp"
#include "bench/collectives/options.hpp"
#include "trace/json.hpp"

namespace baton::bench::collectives {
namespace {

// An element type. Values are worked out as 64-bit integers, which wrap as narrower ones do.
struct Type {
  MPI_Datatype handle;
  std::size_t size;
  void (*store)(std::uint64_t value, std::byte* to);
};

template <class T>
Type type_for(MPI_Datatype handle) {
  return {handle, sizeof(T), [](std::uint64_t value, std::byte* to) {
            const auto element = static_cast<T>(value);
            std::memcpy(to, &element, sizeof element);
          }};
}

// In the order of kTypeNames.
Type type_at(std::size_t place) {
  return std::array{type_for<float>(MPI_FLOAT),          type_for<double>(MPI_DOUBLE),
                    type_for<std::int8_t>(MPI_INT8_T),   type_for<std::uint8_t>(MPI_UINT8_T),
                    type_for<std::int32_t>(MPI_INT32_T), type_for<std::uint32_t>(MPI_UINT32_T),
                    type_for<std::int64_t>(MPI_INT64_T), type_for<std::uint64_t>(MPI_UINT64_T)}
      .at(place);
}

struct Figures {
  double microseconds;
  double algorithm_bandwidth;  // GB/s
  double bus_bandwidth;
  std::uint64_t wrong;  // elements, on all ranks

  [[nodiscard]] std::string text() const {
    return fmt::format("{:12.2f}{:8.2f}{:8.2f}{:7}", microseconds, algorithm_bandwidth, bus_bandwidth, wrong);
  }
  [[nodiscard]] trace::Json json() const {
    return trace::Json::object()
        .add("microseconds", microseconds)
        .add("algorithm_gb_per_second", algorithm_bandwidth)
        .add("bus_gb_per_second", bus_bandwidth)
        .add("wrong", wrong);
  }
};

class Sweep {
 public:
  Sweep(const Options& options, int rank, int ranks)
      : options_(options),
        type_(type_at(options.type)),
        rank_(rank),
        ranks_(ranks),
        input_(options.most_bytes, options.memory == kCuda),
        output_(options.most_bytes, options.memory == kCuda) {}

  // Returns whether all results were right.
  bool run() {
    trace::Json rows = trace::Json::array();
    std::uint64_t wrong = 0;
    print_text(fmt::format("{}{} of {} on {} ranks, in {} memory\n{:24}{:>35}{:>35}\n{:>12}{:>12}{}{}\n",
                           kCollectiveNames[options_.collective],
                           reduces() ? fmt::format(" ({})", kOperationNames[options_.operation]) : "",
                           kTypeNames[options_.type], ranks_, kMemoryNames[options_.memory], "", "out of place, GB/s",
                           "in place, GB/s", "bytes", "count", kColumns, kColumns));
    for (std::size_t size = options_.least_bytes; size <= options_.most_bytes; size *= options_.factor) {
      count_ = size / type_.size / blocks();
      if (count_ == 0) continue;
      const Figures apart = measure(false);
      const Figures in_place = measure(true);
      wrong += apart.wrong + in_place.wrong;
      print_text(fmt::format("{:12}{:12}{}{}\n", bytes(), count_, apart.text(), in_place.text()));
      rows.add(trace::Json::object()
                   .add("bytes", bytes())
                   .add("count", count_)
                   .add("out_of_place", apart.json())
                   .add("in_place", in_place.json()));
    }
    if (count_ == 0) throw std::runtime_error(fmt::format("no size reaches {} bytes", type_.size * blocks()));
    if (rank_ == 0 && options_.json != 0) std::puts(report(rows).c_str());
    if (rank_ == 0 && wrong != 0) fmt::print(stderr, "baton: {} elements were wrong\n", wrong);
    return wrong == 0;
  }

 private:
  static constexpr const char* kColumns = "     time us   algbw   busbw  wrong";

  [[nodiscard]] bool is(Collective collective) const { return options_.collective == collective; }
  [[nodiscard]] bool reduces() const { return is(kAllreduce) || is(kReduceScatter) || is(kReduce); }
  // In the whole array.
  [[nodiscard]] std::size_t blocks() const {
    return is(kReduceScatter) || is(kAllgather) || is(kAlltoall) ? ranks_ : 1;
  }
  [[nodiscard]] std::size_t bytes() const { return count_ * blocks() * type_.size; }
  [[nodiscard]] double bus_factor() const {
    return is(kBroadcast) || is(kReduce) ? 1 : (is(kAllreduce) ? 2.0 : 1.0) * (ranks_ - 1) / ranks_;
  }

  void print_text(const std::string& text) const {
    if (rank_ != 0 || options_.json != 0) return;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  }

  [[nodiscard]] std::string report(const trace::Json& rows) const {
    trace::Json json = trace::Json::object();
    json.add("collective", kCollectiveNames[options_.collective]);
    if (reduces()) json.add("operation", kOperationNames[options_.operation]);
    json.add("type", kTypeNames[options_.type]).add("memory", kMemoryNames[options_.memory]);
    return json.add("ranks", ranks_).add("sizes", rows).text();
  }

  // Small enough that every type holds the results exactly, or wraps, in whatever order they are combined.
  [[nodiscard]] std::uint64_t given(int rank, std::size_t index) const {
    std::uint64_t mixed = (index * ranks_ + rank + 1) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 40;
    if (!reduces() || options_.operation != kProduct) return mixed % 100;
    return (index + rank) % ranks_ < 8 ? 1 + mixed % 3 : 1;
  }

  [[nodiscard]] std::uint64_t expected(std::size_t index) const {
    if (is(kBroadcast)) return given(0, index);
    if (!reduces())
      return given(static_cast<int>(index / count_), index % count_ + (is(kAlltoall) ? rank_ * count_ : 0));
    if (is(kReduceScatter)) index += rank_ * count_;
    std::uint64_t result = given(0, index);
    for (int rank = 1; rank < ranks_; ++rank) {
      const std::uint64_t next = given(rank, index);
      result =
          std::array{result + next, result * next, std::min(result, next), std::max(result, next)}[options_.operation];
    }
    return result;
  }

  // MPI's broadcast has one buffer, so it is always in place.
  void call(bool in_place) const {
    const void* const in = in_place && (rank_ == 0 || !is(kReduce)) ? MPI_IN_PLACE : input_.at(0);
    void* const out = output_.at(0);
    const auto count = static_cast<MPI_Count>(count_);
    MPI_Datatype type = type_.handle;
    MPI_Op op = std::array{MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX}[options_.operation];
    if (is(kAllreduce)) MPI_Allreduce_c(in, out, count, type, op, MPI_COMM_WORLD);
    if (is(kReduceScatter)) MPI_Reduce_scatter_block_c(in, out, count, type, op, MPI_COMM_WORLD);
    if (is(kAllgather)) MPI_Allgather_c(in, count, type, out, count, type, MPI_COMM_WORLD);
    if (is(kAlltoall)) MPI_Alltoall_c(in, count, type, out, count, type, MPI_COMM_WORLD);
    if (is(kBroadcast)) MPI_Bcast_c(out, count, type, 0, MPI_COMM_WORLD);
    if (is(kReduce)) MPI_Reduce_c(in, out, count, type, op, 0, MPI_COMM_WORLD);
  }

  void prepare(bool in_place) const {
    std::vector<std::byte> data(bytes(), std::byte{0x7f});
    output_.write(0, data);
    data.resize(is(kAllgather) ? count_ * type_.size : bytes());
    for (std::size_t i = 0; i * type_.size < data.size(); ++i) type_.store(given(rank_, i), &data[i * type_.size]);
    input_.write(0, data);
    if (is(kBroadcast) ? rank_ == 0 : in_place) output_.write(is(kAllgather) ? rank_ * data.size() : 0, data);
  }

  [[nodiscard]] std::uint64_t count_wrong() const {
    if (is(kReduce) && rank_ != 0) return 0;
    std::vector<std::byte> data(is(kReduceScatter) ? count_ * type_.size : bytes());
    output_.read(0, data);
    std::uint64_t wrong = 0;
    std::array<std::byte, 8> right{};
    for (std::size_t i = 0; i * type_.size < data.size(); ++i) {
      type_.store(expected(i), right.data());
      wrong += std::memcmp(right.data(), &data[i * type_.size], type_.size) != 0 ? 1 : 0;
    }
    return wrong;
  }

  // The time is the mean over calls and ranks. The checked call comes last, when the library has done its adapting.
  [[nodiscard]] Figures measure(bool in_place) const {
    const std::size_t calls =
        options_.calls != 0 ? options_.calls : std::clamp<std::size_t>((64 << 20) / bytes(), 20, 2000);
    prepare(in_place);
    for (std::size_t i = 0; i <= calls / 4; ++i) call(in_place);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (std::size_t i = 0; i < calls; ++i) call(in_place);
    const double seconds = (MPI_Wtime() - start) / static_cast<double>(calls);
    prepare(in_place);
    call(in_place);
    std::array totals{seconds / ranks_, static_cast<double>(count_wrong())};
    MPI_Allreduce(MPI_IN_PLACE, totals.data(), totals.size(), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    const double bandwidth = static_cast<double>(bytes()) / totals[0] / 1e9;
    return {totals[0] * 1e6, bandwidth, bandwidth * bus_factor(), static_cast<std::uint64_t>(totals[1])};
  }

  Options options_;
  Type type_;
  int rank_;
  int ranks_;
  Array input_;
  Array output_;
  std::size_t count_ = 0;  // elements in a block
};

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

bool sweep(std::span<char*> words) {
  Arguments numbers{};
  if (words.size() != numbers.size()) throw std::runtime_error("run this program as: baton bench collectives");
  std::ranges::transform(words, numbers.begin(), [](const char* word) { return std::stoull(word); });
  const auto options = std::bit_cast<Options>(numbers);
  if (options.memory == kCuda) {
    MPI_Comm node = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    use_gpu(rank_in(node));
    MPI_Comm_free(&node);
  }
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  return Sweep(options, rank_in(MPI_COMM_WORLD), ranks).run();
}

}  // namespace
}  // namespace baton::bench::collectives

int main(int count, char** arguments) {
  MPI_Init(nullptr, nullptr);
  try {
    const bool right = baton::bench::collectives::sweep({arguments + 1, arguments + count});
    MPI_Finalize();
    return right ? 0 : 1;
  } catch (const std::bad_alloc&) {
    std::fputs("baton: out of memory; lower --to\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "baton: %s\n", error.what());
  }
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
