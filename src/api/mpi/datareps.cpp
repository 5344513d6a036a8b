#include <mutex>

#include "api/mpi/datarep.hpp"
#include "api/mpi/file.hpp"
#include "os/text.hpp"

namespace baton::mpi {
namespace {

using datatype::Buffer;
using datatype::Signature;
using datatype::SignatureRef;

// Elements in a file have no alignment.
TypeDefinition unpadded(const SignatureRef& signature) {
  return {.layout = datatype::bytes(signature->size()), .signature = signature};
}

SignatureRef opaque(std::uint8_t size, std::uint8_t numbers = 1) {
  return os::make_ref<Signature>(datatype::Scalar{.size = size, .external_size = size, .numbers = numbers});
}

class External32 final : public Datarep {
 public:
  using Datarep::Datarep;

  [[nodiscard]] os::Ref<const Datatype> stored(const Datatype& type) const override {
    return rebuild(type, [](const Datatype& predefined) {
      const auto resized = [](const Signature& one) {
        return opaque(one.scalar().external_size, one.scalar().numbers);
      };
      const Signature& native = *predefined.definition().signature;
      std::vector<Signature::Part> pair;
      for (const auto& [member, count] : native.parts()) pair.push_back({resized(*member), count});
      const TypeDefinition element = unpadded(pair.empty() ? resized(native) : datatype::concatenate(pair));
      // A pair of equal members is two of one pattern.
      TypeDefinition whole = element;
      whole.layout = datatype::contiguous(*element.layout, predefined.size() / native.size());
      return whole;
    });
  }

  [[nodiscard]] os::Ref<file::Conversion> conversion(file::Direction /*direction*/, const void* /*address*/,
                                                     Datatype& type, const Buffer& buffer) const override {
    return file::external32_conversion(buffer, type.definition().signature, stored(type)->definition().signature);
  }
};

// One of the program's two conversion functions, of either width.
struct Converter {
  Converter(MPI_Datarep_conversion_function* function) : narrow(function) {}  // NOLINT(google-explicit-constructor)
  Converter(MPI_Datarep_conversion_function_c* function) : wide(function) {}  // NOLINT(google-explicit-constructor)

  MPI_Datarep_conversion_function* narrow = nullptr;
  MPI_Datarep_conversion_function_c* wide = nullptr;
};

// It holds the datatype's handle, which the program may free before a nonblocking access ends.
class ProgramConversion final : public file::Conversion {
 public:
  ProgramConversion(SignatureRef stored, std::size_t elements, Converter converter, const void* address, Datatype& type,
                    void* state)
      : Conversion(std::move(stored), elements),
        converter_(converter),
        address_(const_cast<void*>(address)),
        type_(handles<Datatype>.add(os::Ref(&type))),
        state_(state) {}
  ~ProgramConversion() override { handles<Datatype>.remove(type_); }

  void encode(std::size_t first, std::size_t count, std::byte* to) override { call(first, count, to); }
  void decode(std::size_t first, std::size_t count, std::byte* from) override { call(first, count, from); }

 private:
  void call(std::size_t first, std::size_t count, std::byte* stored) const {
    constexpr std::size_t kMostAtOnce = 1 << 30;
    for (const std::size_t end = first + count; first < end; first += kMostAtOnce) {
      const auto some = static_cast<int>(std::min(kMostAtOnce, end - first));
      const auto position = static_cast<MPI_Offset>(first);
      const int code = converter_.wide != nullptr ? converter_.wide(address_, type_, some, stored, position, state_)
                                                  : converter_.narrow(address_, type_, some, stored, position, state_);
      if (code != MPI_SUCCESS) reject(MPI_ERR_CONVERSION, "the data representation's conversion returned {}", code);
      stored += bytes_of(first + some) - bytes_of(first);
    }
  }

  Converter converter_;
  void* address_;
  MPI_Datatype type_;
  void* state_;
};

class Registered final : public Datarep {
 public:
  Registered(std::string_view name, Converter read, Converter write, MPI_Datarep_extent_function* extent, void* state)
      : Datarep(std::string(name)), read_(read), write_(write), extent_(extent), state_(state) {}

  [[nodiscard]] os::Ref<const Datatype> stored(const Datatype& type) const override {
    return rebuild(type, [this](const Datatype& predefined) {
      if (predefined.definition().signature->elements_in(predefined.size()) != 1U) {
        reject(MPI_ERR_TYPE, "{} is a pair, which a registered data representation cannot hold", predefined.name);
      }
      MPI_Aint extent = 0;
      const int code = extent_(predefined.handle, &extent, state_);
      if (code != MPI_SUCCESS) reject(MPI_ERR_CONVERSION, "dtype_file_extent_fn returned {}", code);
      if (extent < 1 || extent > UINT8_MAX) {
        reject(MPI_ERR_CONVERSION, "dtype_file_extent_fn gave {} an extent of {}, but it must be 1 to 255",
               predefined.name, extent);
      }
      return unpadded(opaque(extent));
    });
  }

  [[nodiscard]] os::Ref<file::Conversion> conversion(file::Direction direction, const void* address, Datatype& type,
                                                     const Buffer& buffer) const override {
    const Converter converter = direction == file::Direction::kRead ? read_ : write_;
    const os::Ref<const Datatype> in_file = stored(type);
    if (converter.narrow != nullptr || converter.wide != nullptr) {
      return os::make_ref<ProgramConversion>(in_file->definition().signature,
                                             *type.definition().signature->elements_in(buffer.bytes), converter,
                                             address, type, state_);
    }
    if (in_file->size() != type.size()) {
      reject(MPI_ERR_CONVERSION, "datatype has {} bytes here and {} in \"{}\", which has no conversion function",
             type.size(), in_file->size(), name());
    }
    return {};
  }

 private:
  Converter read_;
  Converter write_;
  MPI_Datarep_extent_function* extent_;
  void* state_;
};

constexpr std::size_t kBuiltIn = 3;

// Under object_lock.
std::vector<const Datarep*>& datareps() {
  static auto& all =
      *new std::vector<const Datarep*>{new Datarep("native"), new Datarep("internal"), new External32("external32")};
  return all;
}

// Programs written for other libraries spell the built-in names in capitals too.
const Datarep* find_datarep(std::string_view name) {
  const std::string lower = os::lower_case(name);
  for (std::size_t index = 0; index < datareps().size(); ++index) {
    if (datareps()[index]->name() == (index < kBuiltIn ? lower : name)) return datareps()[index];
  }
  return nullptr;
}

void register_datarep(std::string_view name, Converter read, Converter write, MPI_Datarep_extent_function* extent,
                      void* state) {
  require_running();
  if (name.empty() || name.size() >= MPI_MAX_DATAREP_STRING) {
    reject(MPI_ERR_ARG, "datarep has {} characters, but must have 1 to {}", name.size(), MPI_MAX_DATAREP_STRING - 1);
  }
  if (extent == nullptr) reject(MPI_ERR_ARG, "dtype_file_extent_fn is a null pointer");
  const os::Guard guard(object_lock);
  if (find_datarep(name) != nullptr) reject(MPI_ERR_DUP_DATAREP, "datarep is \"{}\", which already exists", name);
  datareps().push_back(new Registered(name, read, write, extent, state));
}

}  // namespace

const Datarep& datarep_named(std::string_view name) {
  const os::Guard guard(object_lock);
  const Datarep* found = find_datarep(name);
  if (found == nullptr) {
    reject(MPI_ERR_UNSUPPORTED_DATAREP,
           R"(datarep is "{}", which is not "native", "internal", "external32" or registered)", name);
  }
  return *found;
}

}  // namespace baton::mpi

#include "bindings/datareps.inc"
