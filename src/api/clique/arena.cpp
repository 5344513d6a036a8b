#include "api/clique/arena.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "collective/collective.hpp"
#include "os/settings.hpp"

namespace baton::clique {
namespace {

namespace cuda = memory::cuda;

os::Setting arena_bytes("BATON_GPU_ARENA", os::Setting::Type::kNumber, "64M",
                        "Device memory for each rank of an NCCL or PyTorch group, through which its large collectives "
                        "pass. With 0, they pass through the host.");

os::Setting arena_from("BATON_GPU_ARENA_FROM", os::Setting::Type::kNumber, "0",
                       "The shortest collective that passes through the arena. With 0, that is 256K, or 2M where "
                       "processes share a GPU.");

// Through the host, a call needs one meeting instead of three, and no turns on the GPU's cores.
constexpr std::size_t kLeastBytes = 256 << 10;
constexpr std::size_t kLeastBytesInTurns = 2 << 20;

template <class Value>
std::vector<Value> exchange(Clique& clique, const collective::Name& name, const Value& mine) {
  std::vector<Value> all(clique.size());
  clique.run(name, [&](collective::Team& team) { collective::allgather(team, name, &mine, all.data(), sizeof mine); });
  return all;
}

}  // namespace

// Not from the context's pool: after a failure, peers may go on reading it.
class Arena::Memory {
 public:
  Memory(cuda::Context& context, std::size_t size) : context_(context) {
    const cuda::Current current(context);
    if (cuda::driver().allocate(&start_, size) != cuda::Result::kSuccess) start_ = nullptr;
  }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() {  // NOLINT(bugprone-exception-escape): a live context can be entered
    if (start_ == nullptr || !context_.alive()) return;
    const cuda::Current current(context_);
    cuda::driver().free(start_);
  }

  static std::shared_ptr<const Memory> make(cuda::Context& context, std::size_t size) {
    auto memory = std::make_shared<const Memory>(context, size);
    const std::lock_guard guard(mutex);
    std::erase_if(all(), [](const auto& entry) { return entry.second.expired(); });
    all()[memory->start()] = memory;
    return memory;
  }
  // Ranks in one process own each other's, since there is no mapping to keep it allocated.
  static std::shared_ptr<const Memory> find(const std::byte* start) {
    const std::lock_guard guard(mutex);
    return all()[start].lock();
  }

  [[nodiscard]] cuda::Context& context() const { return context_; }
  // Null if the GPU had no room.
  [[nodiscard]] std::byte* start() const { return static_cast<std::byte*>(start_); }

  [[nodiscard]] cuda::Exported exported() const {
    std::vector<std::uint64_t> gone;
    return cuda::Exports().add({&context_, cuda::allocation_at(start_), cuda::Cursor::at(start()).view, nullptr}, gone);
  }

 private:
  using Table = std::map<const std::byte*, std::weak_ptr<const Memory>>;
  static Table& all() {
    static Table& table = *new Table;
    return table;
  }
  static inline std::mutex mutex;  // for all()

  cuda::Context& context_;
  void* start_ = nullptr;
};

struct Arena::Offer {
  cuda::Exported exported;
  const std::byte* start = nullptr;
  std::size_t slot_size = 0;
  std::size_t least_bytes = arena_from.number();
  bool has_kernels = false;
};

std::byte* Arena::reach(cuda::Context& context, const Offer& own, const Offer& offer) {
  if (offer.exported.process != own.exported.process) {
    if (offer.exported.id == 0) return nullptr;
    const auto& import = imports_.emplace_back(std::make_unique<cuda::Import>(context, offer.exported));
    const std::optional<cuda::Array> array = import->array(offer.exported);
    return array ? array->view.first : nullptr;
  }
  const std::shared_ptr<const Memory> found = Memory::find(offer.start);
  if (!found) return nullptr;
  const Memory& memory = *in_this_process_.emplace_back(found);
  if (&memory.context() == &context) return memory.start();
  const cuda::Current current(context);
  const cuda::Result result = cuda::driver().enable_peer_access(memory.context().handle(), 0);
  return result == cuda::Result::kSuccess || result == cuda::Result::kPeerAccessAlreadyEnabled ? memory.start()
                                                                                               : nullptr;
}

std::shared_ptr<const Arena> Arena::open(Clique& clique, cuda::Context& context, const collective::Name& name) {
  const int size = clique.size();
  for (int rank = 0; rank < size; ++rank) {
    if (clique.node_of(rank) != clique.node_of(0)) return nullptr;
  }
  if (size == 1) return nullptr;

  const std::shared_ptr<Arena> arena(
      new Arena, [](const Arena* unused) { cuda::HeldStream::drop_when_none(std::unique_ptr<const Arena>(unused)); });
  const std::size_t slot_size = arena_bytes.number() / size / kAlignment * kAlignment;
  const std::shared_ptr<const Memory> memory = Memory::make(context, slot_size * size);
  Offer own{.exported = {}, .start = memory->start(), .has_kernels = context.kernels() != nullptr};
  if (memory->start() != nullptr) {
    own.exported = memory->exported();
    own.slot_size = slot_size;
  }

  const std::vector<Offer> offers = exchange(clique, name, own);
  arena->slot_size_ = std::ranges::min(offers, {}, &Offer::slot_size).slot_size;
  if (arena->slot_size_ == 0) return nullptr;
  bool take_turns = false;
  for (const Offer& offer : offers) {
    arena->starts_.push_back(arena->reach(context, own, offer));
    arena->can_reduce_ &= offer.has_kernels;
    take_turns |= std::ranges::any_of(offers, [&](const Offer& other) {
      return other.exported.gpu == offer.exported.gpu && other.exported.process != offer.exported.process;
    });
  }
  arena->least_bytes_ = std::ranges::max(offers, {}, &Offer::least_bytes).least_bytes;
  if (arena->least_bytes_ == 0) arena->least_bytes_ = take_turns ? kLeastBytesInTurns : kLeastBytes;
  const int unreached = static_cast<int>(std::ranges::count(arena->starts_, nullptr));
  return std::ranges::max(exchange(clique, name, unreached)) == 0 ? arena : nullptr;
}

}  // namespace baton::clique
