#pragma once

#include <poll.h>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "api/clique/meeting/protocol.hpp"
#include "bootstrap/manager.hpp"

namespace baton::clique {

// One rank's line to the hub. It has no thread, so it hears news only when it is asked for them.
class Member final : public bootstrap::Manager {
 public:
  enum class Waiting : bool { kNo, kYes };

  Member(const Invitation& invitation, int rank, int size, const Options& options);

  // While the group forms. Those that wait throw if it fails, is cancelled or times out.
  Place place() override;
  void put(const std::string& key, const std::string& value) override;
  void fence() override;
  std::string get(int rank, const std::string& key) override;
  void await(const os::Descriptor& socket) override;
  // Says that this rank leaves, and waits briefly until the others have been told.
  void finalize() noexcept override;
  void abort(int status) noexcept override;

  // Takes in what the hub has said, and returns why the group has failed, if it has.
  std::optional<Error> listen(Waiting waiting);
  [[nodiscard]] bool has_left(int rank);
  [[nodiscard]] bool has_lost_hub();
  void report(const Error& fault);
  // The group then fails within seconds, and the reason names the ranks that were not waiting.
  void report_timeout(const std::string& complaint);

 private:
  Line call_hub(const Invitation& invitation);
  // Returns false if the time to form has run out.
  bool pause(std::span<pollfd> entries) const;
  void wait_for_news(int other_socket = -1);
  void say(const Message& message);
  void take(const Message& message);

  int rank_;
  int size_;
  Options options_;
  os::Nanoseconds began_ = os::now();

  std::mutex mutex_;
  Line line_;
  std::map<std::pair<int, std::string>, std::string> entries_;  // by rank and key
  bool fenced_ = false;
  int rank_of_hub_ = -1;
  bool owes_answer_ = false;
  bool said_goodbye_ = false;
  std::set<int> left_;
  std::optional<Error> verdict_;
  std::optional<Error> own_timeout_;  // the verdict if the hub gives none by the next
  os::Nanoseconds verdict_due_ = 0;
};

// "rank 3 timed out after 2.5 s".
std::string describe_timeout(int rank, os::Nanoseconds timeout);

}  // namespace baton::clique
