// Data representations: the forms that a file's view can give to the program's data.
#pragma once

#include <string>
#include <string_view>

#include "api/mpi/datatype.hpp"
#include "file/stream.hpp"
#include "file/transfer.hpp"

namespace baton::mpi {

// As it stands, the native one. None is ever destroyed.
class Datarep {
 public:
  explicit Datarep(std::string name) : name_(std::move(name)) {}
  virtual ~Datarep() = default;

  [[nodiscard]] const std::string& name() const { return name_; }
  // The type as it lies in a file.
  [[nodiscard]] virtual os::Ref<const Datatype> stored(const Datatype& type) const { return os::Ref(&type); }
  // Null if the bytes need none. The buffer, which is not empty, is items of `type` at `address`.
  [[nodiscard]] virtual os::Ref<file::Conversion> conversion(file::Direction /*direction*/, const void* /*address*/,
                                                             Datatype& /*type*/,
                                                             const datatype::Buffer& /*buffer*/) const {
    return {};
  }

 private:
  std::string name_;
};

// Throws if there is none.
const Datarep& datarep_named(std::string_view name);

}  // namespace baton::mpi
