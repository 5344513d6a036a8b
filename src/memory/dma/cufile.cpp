#include "memory/dma/cufile.hpp"

#include <dlfcn.h>

#include <array>

#include "memory/cuda/context.hpp"
#include "os/error.hpp"

namespace baton::memory::dma {
namespace {

// The types of cufile.h, so that Baton builds without it.
struct Status {
  int error;
  int cuda_error;
};
struct FileDescription {
  int type = 1;  // a descriptor
  alignas(void*) int descriptor = -1;
  const void* operations = nullptr;
};
struct Properties {
  std::array<unsigned, 2> version;
  std::array<std::size_t, 2> sizes;
  unsigned supported;
  std::array<unsigned, 64> rest;  // it grows from release to release
};
constexpr unsigned kNvmeThroughNvidiaFs = 1U << 4;
constexpr unsigned kNvmeThroughPeerDma = 1U << 11;

struct Library {
  Library() {
    void* library = dlopen("libcufile.so.0", RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) {
      objection = "libcufile.so.0 cannot be loaded: install GPUDirect Storage, or add its folder to LD_LIBRARY_PATH";
      return;
    }
    const auto find = [&]<class Function>(const char* name, Function& function) {
      function = reinterpret_cast<Function>(dlsym(library, name));
      if (function == nullptr) objection = fmt::format("libcufile.so.0 has no {}", name);
    };
    Status (*open_driver)() = nullptr;
    Status (*get_properties)(Properties*) = nullptr;
    find("cuFileDriverOpen", open_driver);
    find("cuFileDriverGetProperties", get_properties);
    find("cuFileHandleRegister", add_file);
    find("cuFileHandleDeregister", remove_file);
    find("cuFileRead", read);
    find("cuFileWrite", write);
    if (!objection.empty()) return;

    Properties properties{};
    Status status = open_driver();
    if (status.error == 0) status = get_properties(&properties);
    if (status.error != 0) {
      objection = fmt::format("cuFile does not start (error {}): `gdscheck -p` tells why", status.error);
    } else if ((properties.supported & (kNvmeThroughNvidiaFs | kNvmeThroughPeerDma)) == 0) {
      objection = "cuFile would itself copy through main memory: load nvidia-fs, or set use_pci_p2pdma in cufile.json";
    }
  }

  std::string objection;
  Status (*add_file)(void**, FileDescription*) = nullptr;
  void (*remove_file)(void*) = nullptr;
  ssize_t (*read)(void*, void*, std::size_t, off_t, off_t) = nullptr;
  ssize_t (*write)(void*, void*, std::size_t, off_t, off_t) = nullptr;
};

const Library& library() {
  static const Library& loaded = *new Library;
  return loaded;
}

}  // namespace

CuFile::CuFile(int descriptor, cuda::Context& gpu) {
  const cuda::Current current(gpu);
  if (!library().objection.empty()) throw Error(Cause::kUnsupported, library().objection);
  FileDescription file{.descriptor = descriptor};
  if (const Status status = library().add_file(&handle_, &file); status.error != 0) {
    fail(Cause::kUnsupported, "cuFile refuses the file (error {}): use XFS, or ext4 mounted with data=ordered",
         status.error);
  }
}

CuFile::~CuFile() { library().remove_file(handle_); }

std::int64_t CuFile::move(cuda::Context& gpu, Direction direction, Offset offset, std::span<std::byte> memory) const {
  const cuda::Current current(gpu);
  const auto call = direction == Direction::kRead ? library().read : library().write;
  const ssize_t result = call(handle_, memory.data(), memory.size(), offset, 0);
  if (result >= 0) return result;
  return result == -1 && errno != 0 ? -errno : -EIO;  // other values are cuFile's own errors
}

}  // namespace baton::memory::dma
