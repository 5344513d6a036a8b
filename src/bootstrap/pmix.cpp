// PMIx has no fixed wire protocol, so this goes through its library, which is loaded only under such a launcher.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>

#include "bootstrap/manager.hpp"
#include "os/error.hpp"
#include "os/settings.hpp"
#include "os/thread.hpp"

namespace baton::bootstrap {
namespace {

os::Setting library_name("BATON_PMIX_LIBRARY", os::Setting::Type::kText, "libpmix.so.2",
                         "The PMIx client library, for jobs that prterun or srun --mpi=pmix starts.");

// What is used of the ABI of libpmix.so.2.
constexpr std::uint32_t kEveryRank = UINT32_MAX - 1;
constexpr std::uint8_t kGlobalScope = 3;
enum class Type : std::uint16_t { kBool = 1, kString = 3, kUint32 = 14 };

struct Process {
  std::array<char, 256> job;
  std::uint32_t rank;
};

struct Value {
  Type type;
  union {
    bool flag;
    char* string;
    std::uint32_t number;
    std::array<void*, 3> largest;
  };
};

struct Info {
  std::array<char, 512> key;
  std::uint32_t flags;
  Value value;
};

struct Library {
  Library() : handle(dlopen(library_name.text().c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle == nullptr) {
      fail(Cause::kUnsupported,
           "the launcher speaks PMIx, but its library cannot be loaded ({}); install it, or set {}", dlerror(),
           library_name.name);
    }
    find(init, "PMIx_Init");
    find(finalize, "PMIx_Finalize");
    find(abort, "PMIx_Abort");
    find(put, "PMIx_Put");
    find(commit, "PMIx_Commit");
    find(fence, "PMIx_Fence");
    find(get, "PMIx_Get");
    find(describe, "PMIx_Error_string");
  }

  template <class Function>
  void find(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function == nullptr) fail(Cause::kUnsupported, "{} has no {}", library_name.text(), name);
  }

  void* handle;  // never closed, since the library has a thread
  int (*init)(Process*, Info*, std::size_t) = nullptr;
  int (*finalize)(const Info*, std::size_t) = nullptr;
  int (*abort)(int, const char*, Process*, std::size_t) = nullptr;
  int (*put)(std::uint8_t, const char*, Value*) = nullptr;
  int (*commit)() = nullptr;
  int (*fence)(const Process*, std::size_t, const Info*, std::size_t) = nullptr;
  int (*get)(const Process*, const char*, const Info*, std::size_t, Value**) = nullptr;
  const char* (*describe)(int) = nullptr;
};

struct FreeValue {
  void operator()(Value* value) const {
    if (value->type == Type::kString) std::free(value->string);
    std::free(value);
  }
};

using OwnedValue = std::unique_ptr<Value, FreeValue>;

Info switch_on(std::string_view key) {
  Info info{};
  key.copy(info.key.data(), info.key.size() - 1);
  info.value.type = Type::kBool;
  info.value.flag = true;
  return info;
}

class Pmix final : public Manager {
 public:
  Pmix() {
    // These servers size their shared store by the first fence, and abort when a later one brings more.
    const char* version = std::getenv("PMIX_VERSION");
    for (const std::string_view faulty : {"5.0.0", "5.0.1", "5.0.2"}) {
      if (version != nullptr && version == faulty) setenv("PMIX_GDS_MODULE", "hash", 1);
    }
    // The library's thread inherits this one's name, and its deafness to the program's signals.
    int status = 0;
    os::start_thread("baton-pmix", [&] { status = library_.init(&self_, nullptr, 0); }).join();
    check(status, "PMIx_Init");
  }

  Place place() override {
    const OwnedValue size = fact(kEveryRank, "pmix.job.size", Type::kUint32);
    if (!size || size->number <= self_.rank) fail(Cause::kSystem, "PMIx does not give the size of the job");
    const OwnedValue application = fact(self_.rank, "pmix.appnum", Type::kUint32);
    Place place{.rank = static_cast<int>(self_.rank),
                .size = static_cast<int>(size->number),
                .application = application ? static_cast<int>(application->number) : 0};
    for (int rank = 0; rank < place.size; ++rank) {  // by name, since Slurm numbers only the caller's own node
      const OwnedValue node = fact(rank, "pmix.hname", Type::kString);
      if (node && node->string != nullptr) place.node_by_rank.emplace_back(node->string);
    }
    if (std::ssize(place.node_by_rank) != place.size) place.node_by_rank.clear();
    return place;
  }

  void put(const std::string& key, const std::string& value) override {
    Value text{};
    text.type = Type::kString;
    text.string = const_cast<char*>(value.c_str());
    check(library_.put(kGlobalScope, key.c_str(), &text), "PMIx_Put");
  }

  void fence() override {
    check(library_.commit(), "PMIx_Commit");
    const Process everyone{self_.job, kEveryRank};
    const Info collect = switch_on("pmix.collect");
    check(library_.fence(&everyone, 1, &collect, 1), "PMIx_Fence");
  }

  std::string get(int rank, const std::string& key) override {
    const Process owner{self_.job, static_cast<std::uint32_t>(rank)};
    Value* found = nullptr;
    check(library_.get(&owner, key.c_str(), nullptr, 0, &found), "PMIx_Get");
    const OwnedValue value(found);
    return value->type == Type::kString && value->string != nullptr ? value->string : "";
  }

  void finalize() noexcept override { library_.finalize(nullptr, 0); }
  void abort(int status) noexcept override { library_.abort(status, "the job was aborted", nullptr, 0); }

 private:
  void check(int status, const char* call) const {
    if (status != 0) fail(Cause::kSystem, "{} failed: {}", call, library_.describe(status));
  }

  // What the launcher said of a rank at the start; null unless that has this type.
  [[nodiscard]] OwnedValue fact(std::uint32_t rank, const char* key, Type type) const {
    const Process owner{self_.job, rank};
    const Info without_waiting = switch_on("pmix.immediate");
    Value* found = nullptr;
    if (library_.get(&owner, key, &without_waiting, 1, &found) != 0) return nullptr;
    OwnedValue value(found);
    return value->type == type ? std::move(value) : nullptr;
  }

  Library library_;
  Process self_{};
};

}  // namespace

std::unique_ptr<Manager> connect_by_pmix() { return std::make_unique<Pmix>(); }

}  // namespace baton::bootstrap
