#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/bootstrap/supervisor.hpp"

// What follows an attempt, given how it ended under each launcher. Launchers are known by their
// ranks when they first met.
namespace lamellar::run {

/// What is known to have gone wrong in an attempt, from the least to the worst.
enum class Trouble : std::uint8_t { none, failure, loss };

/// How an attempt ended under one launcher.
struct Report {
  std::size_t restarts = 0;
  int status = 0;
  std::vector<detail::Loss> lost{};         ///< Its own PEs, whose ends it saw.
  std::optional<detail::Loss> suspected{};  ///< On the word of one of them.
  bool has_own_exit = false;                ///< A PE ended as the program chose, with any status.
  bool is_interrupted = false;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(restarts, status, lost, suspected, has_own_exit, is_interrupted);
  }
};

/// The next attempt, or the end.
struct Plan {
  std::optional<int> final_status{};
  std::size_t restarts = 0;
  std::vector<std::size_t> members{};  ///< In order.
  std::vector<Pe> replaced{};          ///< By their new ranks.
  std::string job{};                   ///< See Attempt.
  std::string job_id{};
  std::string store{};  ///< Where the PEs of several launchers meet.

  template <class Archive>
  void serialize(Archive& archive) {
    archive(final_status, restarts, members, replaced, job, job_id, store);
  }
};

/// What a launcher tells the others as they meet.
struct LauncherInfo {
  std::string host;
  std::string address;
  std::size_t pes = 0;
  std::size_t max_restarts = 0;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(host, address, pes, max_restarts);
  }
};

using Roster = std::span<const LauncherInfo>;

/// The PEs of the members that come before that launcher.
Pe first_pe_of(Roster roster, std::span<const std::size_t> members, std::size_t launcher);

/// More than half of all, or half with the first, so that no two sides of a partition both have it.
bool has_quorum(Roster roster, std::span<const std::size_t> members);

struct Verdict {
  Plan plan;         ///< Without the new attempt's id and store.
  std::string line;  ///< For the user, if there is something to say.
};

/// A member of the last attempt that has not reported is lost, with its host.
Verdict decide(Roster roster, const Plan& last, const std::map<std::size_t, Report>& reports);

}  // namespace lamellar::run
