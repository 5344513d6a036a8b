#include "file/verdict.hpp"

#include "file/storage.hpp"

namespace baton::file {

Verdict Verdict::of_current_exception(int rank) {
  Verdict verdict{.cause = Cause::kArgument, .rank = rank};
  try {
    throw;
  } catch (const std::exception& exception) {
    if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) verdict.cause = Cause::kNoMemory;
    if (const auto* error = dynamic_cast<const Error*>(&exception)) verdict.cause = error->cause();
    if (const auto* error = dynamic_cast<const StorageError*>(&exception)) verdict.number = error->number();
    std::string_view(exception.what()).copy(verdict.text.data(), verdict.text.size() - 1);
  }
  return verdict;
}

void Verdict::enforce() const {
  if (!failed()) return;
  const std::string message = fmt::format("on rank {} of the file's group, {}", rank, text.data());
  if (number != 0) throw StorageError(number, message);
  throw Error(cause, message);
}

}  // namespace baton::file
