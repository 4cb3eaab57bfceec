#include "tools/run/verdict.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "lib/support/failure.hpp"

namespace lamellar::run {
namespace {

using detail::Loss;
using detail::peer_failure_status;

Report merged(const std::map<std::size_t, Report>& reports) {
  Report all;
  for (const auto& [launcher, report] : reports) {
    all.restarts = std::max(all.restarts, report.restarts);
    if (all.status == 0 || (all.status == peer_failure_status && report.status != 0))
      all.status = report.status;
    all.lost.insert(all.lost.end(), report.lost.begin(), report.lost.end());
    if (!all.suspected) all.suspected = report.suspected;
    all.has_own_exit |= report.has_own_exit;
    all.is_interrupted |= report.is_interrupted;
  }
  return all;
}

/// Empty if none was.
std::string describe_lost_hosts(Roster roster, const Plan& last, const Plan& next) {
  std::vector<std::size_t> gone;
  std::ranges::set_difference(last.members, next.members, std::back_inserter(gone));
  if (gone.empty()) return {};
  std::vector<Pe> pes(roster[gone.front()].pes);
  std::iota(pes.begin(), pes.end(), first_pe_of(roster, last.members, gone.front()));
  return fmt::format("the host {} was lost with {}{}", roster[gone.front()].host,
                     detail::name_pes(pes),
                     gone.size() == 1 ? "" : fmt::format(", and so were {} more", gone.size() - 1));
}

std::string describe_size(std::size_t pes) {
  return fmt::format(", on {} PE{}", pes, pes == 1 ? "" : "s");
}

/// The new ranks of those whose launchers are still there.
std::vector<Pe> replacements(Roster roster, const Plan& last, const Plan& next,
                             std::span<const Loss> losses) {
  std::vector<Pe> ranks;
  Pe old_first = 0;
  Pe new_first = 0;
  for (const std::size_t launcher : last.members) {
    const std::size_t pes = roster[launcher].pes;
    const bool stays = std::ranges::binary_search(next.members, launcher);
    for (const Loss& loss : losses) {
      if (stays && loss.pe - old_first < pes) ranks.push_back(new_first + loss.pe - old_first);
    }
    old_first += pes;
    new_first += stays ? pes : 0;
  }
  return ranks;
}

}  // namespace

Pe first_pe_of(Roster roster, std::span<const std::size_t> members, std::size_t launcher) {
  Pe first = 0;
  for (const std::size_t member : members) first += member < launcher ? roster[member].pes : 0;
  return first;
}

bool has_quorum(Roster roster, std::span<const std::size_t> members) {
  return 2 * members.size() > roster.size() ||
         (2 * members.size() == roster.size() && members.front() == 0);
}

// A loss outweighs an error of the program's own, which may only follow from it.
Verdict decide(Roster roster, const Plan& last, const std::map<std::size_t, Report>& reports) {
  Report all = merged(reports);
  const std::size_t most = roster.front().max_restarts;
  Plan next{.restarts = all.restarts + 1, .job = last.job};
  for (const auto& [launcher, report] : reports) next.members.push_back(launcher);
  const std::string lost_hosts = describe_lost_hosts(roster, last, next);
  const bool is_loss =
      !lost_hosts.empty() || !all.lost.empty() || (all.suspected && !all.has_own_exit);
  if (all.lost.empty() && all.suspected) all.lost.push_back(*all.suspected);

  // Where no restart could follow, the PEs and their launchers have spoken of a lost PE already.
  std::string cause = lost_hosts;
  if (cause.empty() && !all.lost.empty() && all.restarts < most && !all.is_interrupted) {
    cause = fmt::format("PE {} {}", all.lost.front().pe,
                        is_loss ? all.lost.front().cause : "ended before the job did");
  }
  const bool may_restart = is_loss && all.restarts < most && !all.is_interrupted;
  if (!may_restart || !has_quorum(roster, next.members)) {
    next.final_status = all.status == 0 && is_loss ? peer_failure_status : all.status;
    if (may_restart) cause += "; too few of the launchers are left to go on";
    if (is_loss && most != 0 && all.restarts == most)
      cause += fmt::format("{}no restart is left of {}", cause.empty() ? "" : "; ", most);
    return {next, cause};
  }
  next.replaced = replacements(roster, last, next, all.lost);
  const std::size_t pes = first_pe_of(roster, next.members, roster.size());
  return {next, fmt::format("{}; restart {} of {}{}", cause, next.restarts, most,
                            lost_hosts.empty() ? "" : describe_size(pes))};
}

}  // namespace lamellar::run
