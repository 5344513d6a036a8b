// Algorithms of the program's own.
#include "api/cpp/boundary.hpp"
#include "collective/custom/repertoire.hpp"

namespace baton::entry {

int baton_check_algorithm(const char* text, std::size_t length, bool* keeps_order) {
  return guarded("baton::check", [&] { *keeps_order = collective::custom::Proven({text, length}).keeps_order(); });
}

int baton_register_algorithm(MPI_Comm comm, const char* text, std::size_t length) {
  static constexpr collective::Name kName = "baton::register_with";
  return guarded(kName.text.data(), [&] {
    auto& target = mpi::resolve<mpi::Comm>(comm, "comm");
    if (target.inter()) mpi::reject(MPI_ERR_COMM, "comm is an intercommunicator");
    collective::custom::install(target.team(), kName, {text, length});
  });
}

}  // namespace baton::entry
