// A file that a group of ranks has opened together, as one of them sees it.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "collective/call.hpp"
#include "communicator/communicator.hpp"
#include "file/hints.hpp"
#include "file/shared_pointer.hpp"
#include "file/storage.hpp"
#include "file/view.hpp"

namespace baton::file {

struct Mode {
  int flags = 0;  // of open(2)
  bool start_at_end = false;
  bool delete_on_close = false;
};

// Functions that take a Name, the constructor and close() are collective. They fail on all ranks or on none.
class File final : public os::Counted {
 public:
  // `choose_mode` may throw.
  File(communicator::Communicator& parent, std::string_view name, const std::function<Mode()>& choose_mode,
       const HintList& hints);
  void close();

  [[nodiscard]] communicator::Communicator& ranks() { return ranks_; }
  [[nodiscard]] Storage& storage() { return *storage_; }
  [[nodiscard]] const View& view() const { return view_; }
  [[nodiscard]] const Hints& hints() const { return hints_; }
  [[nodiscard]] bool atomic() const { return atomic_; }
  // Both are positions in the view.
  [[nodiscard]] std::atomic<Offset>& own_pointer() { return own_pointer_; }
  [[nodiscard]] SharedPointer& shared_pointer() { return *shared_pointer_; }

  // Waits for this rank's accesses, runs `work`, and waits for all ranks to have done so. If it threw on any, throws.
  void together(const collective::Name& call, const std::function<void()>& work);
  // The same, with the work done by rank 0 alone, once all have arrived.
  void once(const collective::Name& call, const std::function<void()>& work);
  // Throws unless all ranks pass the same value.
  void require_same(const collective::Name& call, const char* what, std::int64_t value);

  // Also puts both pointers at its start. `make` runs once all ranks have arrived, and may throw.
  void set_view(const collective::Name& call, const std::function<View()>& make);
  void set_hints(const collective::Name& call, const HintList& list);
  void set_atomic(const collective::Name& call, bool atomic);
  // Moves the shared pointer past every rank's `bytes`, and returns where this rank's begin.
  Offset claim_in_order(const collective::Name& call, std::size_t bytes);

  // For accesses.
  void count_unfinished(int change) { unfinished_.fetch_add(change); }
  std::uint32_t next_collective() { return collectives_++; }
  // The program may free a request without looking. close() throws what it has not seen by then.
  void note_unreported(const std::exception_ptr& failure);
  void note_reported(const std::exception_ptr& failure);

 private:
  template <class Value>
  std::vector<Value> from_all(const collective::Name& call, Value mine);

  communicator::Communicator ranks_;
  Mode mode_;
  Hints hints_;
  std::optional<Storage> storage_;
  std::string full_path_;  // the program may change its directory
  View view_;
  bool atomic_ = false;
  std::atomic<Offset> own_pointer_{0};
  std::unique_ptr<SharedPointer> shared_pointer_;
  std::atomic<int> unfinished_{0};  // nonblocking accesses
  std::uint32_t collectives_ = 0;
  std::mutex mutex_;
  std::vector<std::exception_ptr> unreported_;  // under mutex_
};

}  // namespace baton::file
