#include "collective/custom/repertoire.hpp"

#include <algorithm>
#include <exception>
#include <mutex>

#include "collective/team_state.hpp"
#include "os/settings.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::collective::custom {
namespace {

os::Setting algorithm_files("BATON_COLLECTIVE_FILES", os::Setting::Type::kText, "",
                            "Files of collective algorithms, separated by colons. Each serves every group that has "
                            "its number of ranks. All ranks need the same algorithms.");

ProvenRef read_file(const std::string& path) {
  const std::optional<std::string> text = os::read_small_file(path);
  if (!text) fail_with_errno(fmt::format("cannot read {}, which {} names", path, algorithm_files.name));
  try {
    return std::make_shared<const Proven>(*text);
  } catch (const Error& error) {
    fail(error.cause(), "the algorithm in {}: {}", path, error.what());
  }
}

// They are read and proved once, and again only if the setting changes.
std::vector<ProvenRef> algorithms_in_files() {
  struct Cache {
    std::mutex mutex;
    std::string setting;
    std::vector<ProvenRef> algorithms;
  };
  static Cache& cache = *new Cache;  // never destroyed: exit handlers may still call MPI
  const std::lock_guard lock(cache.mutex);
  if (cache.setting != algorithm_files.text()) {
    std::vector<ProvenRef> algorithms;
    for (const std::string_view path : os::split(algorithm_files.text(), ":")) {
      algorithms.push_back(read_file(std::string(os::trim(path))));
    }
    cache.algorithms = std::move(algorithms);
    cache.setting = algorithm_files.text();
  }
  return cache.algorithms;
}

}  // namespace

std::unique_ptr<Repertoire> Repertoire::from_files(const Team& team) {
  if (!algorithm_files.on() || team.has_two_groups()) return nullptr;
  auto repertoire = std::make_unique<Repertoire>();
  for (const ProvenRef& algorithm : algorithms_in_files()) {
    if (algorithm->program().ranks == team.size()) repertoire->add(algorithm);
  }
  if (repertoire->algorithms_.empty()) return nullptr;
  repertoire->in_doubt_ = true;
  return repertoire;
}

const Proven* Repertoire::find(const Problem& problem, int root) const {
  const auto found = std::find_if(algorithms_.rbegin(), algorithms_.rend(),
                                  [&](const ProvenRef& algorithm) { return algorithm->serves(problem, root); });
  return found == algorithms_.rend() ? nullptr : found->get();
}

os::Ref<Agreement> Repertoire::doubt(Team& team) {
  if (in_doubt_ && !agreement_) {
    std::uint64_t digest = kEmptyDigest;
    for (const ProvenRef& algorithm : algorithms_) digest = add_to_digest(digest, algorithm->digest());
    agreement_ = Agreement::start(team, "the check of algorithm files", digest,
                                  "the algorithms that BATON_COLLECTIVE_FILES names");
  } else if (in_doubt_ && agreement_->is_settled()) {
    agreement_->check();
    agreement_.reset();
    in_doubt_ = false;
  }
  return agreement_;
}

void Repertoire::settle(Team& team) {
  if (const os::Ref<Agreement> agreement = doubt(team)) agreement->require(team);
}

void install(Team& team, const Name& name, std::string_view text) {
  TeamState& state = team.state();
  if (state.repertoire) state.repertoire->settle(team);

  ProvenRef algorithm;
  std::exception_ptr fault;  // the other ranks must still hear from this one
  try {
    algorithm = std::make_shared<const Proven>(text);
  } catch (const std::exception&) {
    fault = std::current_exception();
  }
  try {
    Agreement::start(team, name, fault ? 0 : algorithm->digest(), "the algorithm that they register")->require(team);
  } catch (const Error&) {
    if (!fault) throw;
  }
  if (fault) std::rethrow_exception(fault);
  if (const int ranks = algorithm->program().ranks; ranks != team.size()) {
    fail(Cause::kArgument, "the algorithm is for {} ranks, but the communicator has {}", ranks, team.size());
  }

  if (!state.repertoire) state.repertoire = std::make_unique<Repertoire>();
  state.repertoire->add(std::move(algorithm));
  state.routes = {};
  state.recordings = {};
}

}  // namespace baton::collective::custom
