#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include <lamellar/detail/support/locks.hpp>

#include "lib/collectives/collectives.hpp"
#include "lib/membership/liveness.hpp"

namespace lamellar::detail {

/// Finds who has not arrived at a collective. It asks through the liveness tree, which answers
/// whatever a PE's workers are doing. PEs that ask at about the same time share one call, and no
/// more answers are passed on than a report would name.
class StragglerProbe final : private Liveness::Listener {
 public:
  struct Absence {
    Call call;
    bool on_world;
    std::vector<Pe> pes;  ///< In the world.
  };

  enum class Doing : std::uint8_t {
    work,
    waiting,  ///< `main` is, with no deadline, and no task, handler or message is unfinished.
    ending,   ///< The same, in `~World`.
  };

  /// The job ends if this PE is ending, and misses a collective for which another is waiting.
  StragglerProbe(Liveness& liveness, TeamTable& teams, std::function<Doing()> doing);
  StragglerProbe(const StragglerProbe&) = delete;
  StragglerProbe& operator=(const StragglerProbe&) = delete;
  ~StragglerProbe() { liveness_.set_listener(nullptr); }

  /// For each team on which this PE has a collective open. Blocks the thread for half a second if
  /// there is one.
  std::vector<Absence> call();

 private:
  using Open = std::map<TeamId, Collectives::Open>;

  /// The latest of a team.
  struct Probe {
    LivenessMessage question;
    Deadline heard;
    std::set<Pe> absent;
  };

  Open open_collectives();
  Deadline ask(TeamId team, std::uint32_t number, bool is_stuck) LAMELLAR_REQUIRES(mutex_);
  bool misses(const LivenessMessage& question);
  void on_message(const LivenessMessage& message, FunctionRef<void()> pass_on) override;
  void on_beat() override;

  Liveness& liveness_;
  TeamTable& teams_;
  const std::function<Doing()> doing_;

  ThreadMutex mutex_{LockRank::straggler_probe};
  std::map<TeamId, Probe> probes_ LAMELLAR_GUARDED_BY(mutex_);

  // The watching thread's.
  Open open_before_;
  Deadline next_look_;
};

}  // namespace lamellar::detail
