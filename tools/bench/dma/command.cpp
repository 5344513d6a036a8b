#include "bench/dma/command.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <random>

#include "bench/dma/rig.hpp"
#include "os/clock.hpp"
#include "os/cores.hpp"
#include "os/error.hpp"
#include "os/settings.hpp"

namespace baton::bench::dma {
namespace {

using memory::device::Route;
using memory::dma::Chain;
using memory::dma::Queue;

constexpr std::size_t kPiece = 4096;
constexpr std::size_t kChainBytes = 4 << 20;
constexpr std::size_t kLargestSize = 1 << 30;

Chain chain_of(const End& to, const End& from, std::size_t size) {
  Chain chain;
  chain.add({to, from, size});
  return chain;
}

// Moves data from one side to another, and times that in MB/s.
class Experiment {
 public:
  Experiment(const Options& options, const Side& to, const Side& from, int depth)
      : to_(to),
        from_(from),
        depth_(depth),
        duration_(static_cast<os::Nanoseconds>(options.seconds * os::kSecond)),
        queue_(depth, options.polling ? memory::dma::Completion::kPolling : memory::dma::Completion::kInterrupt) {}

  // Proves the route, and throws unless the data arrives.
  Route try_out(std::size_t size) {
    std::vector<std::byte> pattern(size);
    for (const Side* side : {&to_, &from_}) {
      memory::device::fill_with_test_pattern(pattern);
      if (!side->is_storage()) side->store(pattern);
    }
    const Route route = queue_.wait(queue_.submit(chain_of(to_.at(0), from_.at(0), size))).route;
    if (to_.load(size) != from_.load(size)) {
      fail(Cause::kDevice, "{} bytes from {} to {} arrived changed", size, from_.name(), to_.name());
    }
    return route;
  }

  // Keeps the queue full of single descriptors. Each has its own place in memory, and a random one in storage.
  double at_random(std::size_t size) {
    std::mt19937_64 random(size);
    std::map<Queue::Ticket, std::size_t> places;
    const auto submit = [&](std::size_t place) {
      const auto end_in = [&](const Side& side) {
        return side.at((side.is_storage() ? random() % (side.size() / size) : place) * size);
      };
      places.emplace(queue_.submit(chain_of(end_in(to_), end_in(from_), size)), place);
    };
    const os::Nanoseconds began = os::now();
    for (std::size_t place = 0; place < depth_; ++place) submit(place);
    std::size_t bytes = 0;
    for (; !places.empty(); bytes += size) {
      const Queue::Ticket ticket = queue_.wait_any();
      queue_.wait(ticket);
      const std::size_t place = places.extract(ticket).mapped();
      if (os::now() - began < duration_) submit(place);
    }
    return speed(bytes, began);
  }

  // Adjacent pieces, each submitted by itself, with the queue kept full.
  double singly() {
    return repeatedly([&] {
      std::size_t in_flight = 0;
      for (std::size_t at = 0; at < kChainBytes || in_flight != 0;) {
        if (at < kChainBytes && in_flight < depth_) {
          queue_.submit(chain_of(to_.at(at), from_.at(at), kPiece));
          at += kPiece;
          ++in_flight;
        } else {
          queue_.wait(queue_.wait_any());
          --in_flight;
        }
      }
    });
  }

  // The same pieces as one chain.
  double chained() {
    return repeatedly([&] {
      Chain chain;
      for (std::size_t at = 0; at < kChainBytes; at += kPiece) chain.add({to_.at(at), from_.at(at), kPiece});
      queue_.wait(queue_.submit(std::move(chain)));
    });
  }

 private:
  static double speed(std::size_t bytes, os::Nanoseconds began) {
    return 1e3 * static_cast<double>(bytes) / static_cast<double>(os::now() - began);
  }

  template <class Pass>
  double repeatedly(Pass pass) {
    const os::Nanoseconds began = os::now();
    std::size_t bytes = 0;
    for (; bytes == 0 || os::now() - began < duration_; bytes += kChainBytes) pass();
    return speed(bytes, began);
  }

  const Side& to_;
  const Side& from_;
  std::size_t depth_;
  os::Nanoseconds duration_;
  Queue queue_;
};

class Bench {
 public:
  explicit Bench(const Options& options)
      : options_(options), writers_(options.writers >= 0 ? options.writers : std::max(os::usable_cores() - 1, 1)) {
    choose_memories();
    if (wants("storage") || wants("chains")) storage_ = Side::in_storage(options);
    const std::size_t needed =
        std::max(wants("storage") ? std::ranges::max(options.sizes) : 0, wants("chains") ? kChainBytes : 0);
    if (storage_ && storage_->size() < needed) {
      fail(Cause::kArgument, "{} bytes of storage are too few for {}: raise --span", storage_->size(), needed);
    }
  }

  void run() {
    if (wants("storage") || wants("copies")) {
      fmt::print("MB/s alone, and beside threads that write main memory ({} of them)\n", writers_);
      print_line("from", "to", "route", "size", "depth", "alone", "beside", "change");
      if (wants("storage")) for_each_storage_route(&Bench::print_sizes);
      for (const std::string& from : wants("copies") ? memories_ : std::vector<std::string>()) {
        for (const std::string& to : memories_) print_sizes(to, from);
      }
    }
    if (wants("chains")) {
      fmt::print("\nMB/s for adjacent pieces, submitted one by one and as a chain\n");
      print_line("from", "to", "route", "size", "depth", "single", "chain", "gain");
      for_each_storage_route(&Bench::print_chains);
      for (const std::string& memory : memories_) print_chains(memory, memory);
    }
    if (!reasons_.empty()) fmt::print("\n");
    for (const std::string& reason : reasons_) fmt::print("{}\n", reason);
  }

 private:
  // In place of a memory's name.
  inline static const std::string kStorage;

  [[nodiscard]] bool wants(const char* part) const { return std::ranges::count(options_.parts, part) != 0; }

  void choose_memories() {
    memories_ = options_.memories;
    for (const std::string& memory : memories_) Side::in_memory(memory, 1);  // a mistake shows before any work
    if (!memories_.empty()) return;
    memories_ = {"main"};
    try {
      memories_.push_back(Side::in_memory("p2pmem", 1).name());
    } catch (const Error& error) {
      reasons_.push_back(fmt::format("p2pmem was left out: {}", error.what()));
    }
  }

  void for_each_storage_route(void (Bench::*print)(const std::string&, const std::string&)) {
    for (const std::string& memory : memories_) {
      (this->*print)(memory, kStorage);
      if (storage_->writable()) (this->*print)(kStorage, memory);
    }
  }

  // Calls measure(experiment), which returns two figures, and prints them with their ratio.
  template <class Measure>
  void print_row(const std::string& to_name, const std::string& from_name, std::size_t size, int depth,
                 std::size_t bytes, Measure measure) {
    std::optional<Side> to;
    std::optional<Side> from;
    try {
      to = to_name == kStorage ? *storage_ : Side::in_memory(to_name, bytes);
      from = from_name == kStorage ? *storage_ : Side::in_memory(from_name, bytes);
    } catch (const Error& error) {
      if (error.cause() != Cause::kNoMemory) throw;
      return remark(fmt::format("rows that need {} bytes were left out: {}", bytes, error.what()));
    }
    Experiment experiment(options_, *to, *from, depth);
    const Route route = experiment.try_out(size);
    remark(fmt::format("{} to {} is {}", from->name(), to->name(), route.text()));
    const auto [first, second, ratio] = measure(experiment);
    print_line(from->name(), to->name(), route.direct ? "direct" : "staged", size, depth, fmt::format("{:.1f}", first),
               second, ratio);
  }

  void print_sizes(const std::string& to, const std::string& from) {
    for (const std::size_t size : options_.sizes) {
      for (const int depth : options_.depths) {
        print_row(to, from, size, depth, size * depth, [&](Experiment& experiment) {
          const double alone = experiment.at_random(size);
          if (writers_ == 0) return std::tuple(alone, std::string("-"), std::string("-"));
          const Writers writers(writers_);
          const double beside = experiment.at_random(size);
          return std::tuple(alone, fmt::format("{:.1f}", beside), fmt::format("{:+.0f}%", 100 * (beside / alone - 1)));
        });
      }
    }
  }

  void print_chains(const std::string& to, const std::string& from) {
    for (const int depth : options_.depths) {
      print_row(to, from, kPiece, depth, kChainBytes, [](Experiment& experiment) {
        const double single = experiment.singly();
        const double chained = experiment.chained();
        return std::tuple(single, fmt::format("{:.1f}", chained), fmt::format("{:.1f}x", chained / single));
      });
    }
  }

  template <class... Cells>
  static void print_line(const Cells&... cells) {
    fmt::print("{:<20} {:<20} {:<6} {:>9} {:>5} {:>10} {:>10} {:>7}\n", cells...);
    std::fflush(stdout);
  }

  void remark(std::string text) {
    if (std::ranges::count(reasons_, text) == 0) reasons_.push_back(std::move(text));
  }

  const Options& options_;
  int writers_;
  std::vector<std::string> memories_;
  std::optional<Side> storage_;
  std::vector<std::string> reasons_;
};

}  // namespace

void run(const Options& options) {
  os::load_settings();
  for (const std::size_t size : options.sizes) {
    if (size == 0 || size > kLargestSize) fail(Cause::kArgument, "--sizes has {}, but they must be from 1 to 1g", size);
  }
  for (const int depth : options.depths) {
    if (depth < 1 || depth > Queue::kDeepest) {
      fail(Cause::kArgument, "--depths has {}, but they must be from 1 to {}", depth, Queue::kDeepest);
    }
  }
  Bench(options).run();
}

}  // namespace baton::bench::dma
