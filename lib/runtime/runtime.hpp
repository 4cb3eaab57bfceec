#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <lamellar/config.hpp>
#include <lamellar/detail/support/locks.hpp>
#include <lamellar/world.hpp>

#include "lib/bootstrap/supervisor.hpp"
#include "lib/collectives/collectives.hpp"
#include "lib/diagnostics/blocked_threads.hpp"
#include "lib/diagnostics/profile.hpp"
#include "lib/diagnostics/stall_report.hpp"
#include "lib/membership/liveness.hpp"
#include "lib/membership/startup_watchdog.hpp"
#include "lib/objects/registry.hpp"
#include "lib/runtime/transport.hpp"
#include "lib/support/cpu_mask.hpp"
#include "lib/support/forks.hpp"
#include "lib/support/parent_pe.hpp"

namespace lamellar::detail {

/// Builds one PE's layers, each on those before it, and takes them down again.
class Runtime {
 public:
  static constexpr std::size_t team_attribute = 4;

  using Join = FunctionRef<std::unique_ptr<Bootstrap>(const Config&)>;

  /// Collective. No handler runs until `start`.
  Runtime(const Config& config, Join join);

  void start(World& world);
  void on_exit(std::function<void()> callback);

  /// Collective, from the thread that started it.
  void shut_down();

  [[nodiscard]] World& world() const noexcept { return *world_; }
  [[nodiscard]] TeamState& team_state() noexcept { return teams_.world(); }
  [[nodiscard]] const Config& config() const noexcept { return config_; }
  [[nodiscard]] const Liveness& liveness() const noexcept { return liveness_; }
  /// Null unless the launcher may restart the job, or has joined others.
  [[nodiscard]] const Supervisor* supervisor() const noexcept { return supervisor_; }
  [[nodiscard]] Stats stats();
  [[nodiscard]] const Placement& placement() const noexcept { return census_.own; }

 private:
  Executor::Options plan_threads(const AllOpenMpPlaces& openmp_places);
  LivenessTree join_liveness_tree();
  StragglerProbe::Doing doing();
  bool any_has_exit_callbacks();
  std::function<void()> take_exit_callback();

  World* world_ = nullptr;
  Config config_;
  const Supervisor* const supervisor_ = Supervisor::of_this_process();
  const PlaceClaim place_claim_;
  const ForkWatch fork_watch_;
  std::unique_ptr<AllOpenMpPlaces> openmp_places_ =
      std::make_unique<AllOpenMpPlaces>();  // until all threads have started
  std::unique_ptr<Bootstrap> bootstrap_;
  const Pe my_pe_;
  StartupWatchdog watchdog_;
  const Census census_;
  const Grid grid_;
  std::unique_ptr<HostUsage> host_usage_;  // comes with the liveness tree, and goes to the heap
  Liveness liveness_;
  Transport transport_;
  TeamTable teams_;
  const std::unique_ptr<const Routes> routes_;  // null unless messages take the grid
  Channel channel_;
  Executor executor_;
  Profile profile_;
  Messenger messenger_;
  Rma rma_;
  Collectives collectives_;
  CollectiveService collective_service_;
  const std::shared_ptr<Registry> registry_;

  ThreadMutex exit_mutex_;
  std::vector<std::function<void()>> exit_callbacks_ LAMELLAR_GUARDED_BY(exit_mutex_);
  std::atomic<bool> ending_{false};  // in the first quiescence of the end

  StragglerProbe straggler_probe_;
  StallReport stall_report_;
  std::optional<BlockedThreadWatch> blocked_threads_;
};

}  // namespace lamellar::detail
