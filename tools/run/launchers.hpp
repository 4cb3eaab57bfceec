#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <lamellar/config.hpp>

#include "lib/bootstrap/kvs/link_listener.hpp"
#include "tools/run/peer_link.hpp"
#include "tools/run/signals.hpp"

namespace lamellar::run {

/// The launchers of one job: this one alone or, with `--join`, one on each host. The lowest that is
/// left leads. Each of the others has a link to it, reports how an attempt ended, and is given the
/// plan. If the link breaks, it calls the next lowest.
class Launchers {
 public:
  /// Meets the others as PEs would, if it joins. Throws Error if they do not all arrive.
  Launchers(Config config, bool joins, std::size_t pes, std::size_t max_restarts);

  [[nodiscard]] const Plan& plan() const noexcept { return plan_; }
  [[nodiscard]] std::size_t own_rank() const noexcept { return self_; }
  [[nodiscard]] Pe first_pe() const { return first_pe_of(roster_, plan_.members, self_); }
  [[nodiscard]] std::size_t num_pes() const {
    return first_pe_of(roster_, plan_.members, roster_.size());
  }

  // While an attempt runs.

  void watch(std::vector<pollfd>& fds) const;
  /// Reads what has come, without waiting.
  void receive();
  /// Tells the others, unless they know of worse.
  void announce(Trouble trouble);
  [[nodiscard]] Trouble trouble() const noexcept { return trouble_; }

  /// Waits for the attempt to end everywhere, and sets the next plan. The leader says why.
  void conclude(Report own, Signals& signals);

 private:
  void meet(bool joins, LauncherInfo own);
  void begin();
  bool call_leader(detail::Seconds timeout);
  void admit_callers();
  void wait(detail::Deadline deadline, const Signals* signals) const;
  bool note_interruption(Report& own, Signals& signals);
  bool follow(Report& own, Signals& signals);
  void lead(Report& own, Signals& signals);
  [[nodiscard]] bool awaits_a_report() const;
  void publish(Plan plan);
  void adopt(Plan plan);
  [[nodiscard]] detail::Seconds patience() const;

  const Config config_;
  std::vector<LauncherInfo> roster_;
  std::size_t self_ = 0;
  std::size_t leader_ = 0;
  Plan plan_;
  Trouble trouble_ = Trouble::none;
  std::unique_ptr<detail::kvs::LinkListener> listener_;
  std::map<std::size_t, PeerLink> links_;  // the leader's to all, and another's to the leader
  std::optional<Plan> next_plan_;
  // The leader's.
  std::map<std::size_t, Report> reports_;
  std::unique_ptr<detail::kvs::Server> store_;
};

}  // namespace lamellar::run
