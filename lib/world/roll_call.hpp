#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "lib/collectives/collectives.hpp"
#include "lib/world/liveness.hpp"

namespace lamellar::detail {

/// Finds who has not arrived at a collective. It asks through the liveness tree, which answers
/// whatever a PE's workers are doing. PEs that ask at about the same time share one call, and no
/// more answers are passed on than a report would name.
class RollCall final : private Liveness::Listener {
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
  RollCall(Liveness& liveness, GroupTable& groups, std::function<Doing()> doing);
  RollCall(const RollCall&) = delete;
  RollCall& operator=(const RollCall&) = delete;
  ~RollCall() { liveness_.set_listener(nullptr); }

  /// For each group on which this PE has a collective open. Blocks the thread for half a second if
  /// there is one.
  std::vector<Absence> call();

 private:
  using Open = std::map<GroupId, Collectives::Open>;

  /// The latest of a group.
  struct Roll {
    News question;
    Deadline heard;
    std::set<Pe> absent;
  };

  Open open_collectives();
  Deadline ask(GroupId group, std::uint32_t number, bool is_stuck);
  bool misses(const News& question);
  void on_news(const News& news, FunctionRef<void()> pass_on) override;
  void on_beat() override;

  Liveness& liveness_;
  GroupTable& groups_;
  const std::function<Doing()> doing_;

  std::mutex mutex_;
  std::map<GroupId, Roll> rolls_;

  // The watching thread's.
  Open open_before_;
  Deadline next_look_;
};

}  // namespace lamellar::detail
