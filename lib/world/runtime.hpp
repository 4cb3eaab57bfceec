#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <lamellar/config.hpp>

#include "lib/collectives/collectives.hpp"
#include "lib/objects/registry.hpp"
#include "lib/support/cpu_mask.hpp"
#include "lib/support/forks.hpp"
#include "lib/support/parent_pe.hpp"
#include "lib/world/blocked_threads.hpp"
#include "lib/world/liveness.hpp"
#include "lib/world/profile.hpp"
#include "lib/world/stall_report.hpp"
#include "lib/world/transport.hpp"
#include "lib/world/vigil.hpp"

namespace lamellar::detail {

/// Builds one PE's layers, each on those before it, and takes them down again.
class Runtime {
 public:
  using Join = FunctionRef<std::unique_ptr<Bootstrap>(const Config&)>;

  /// Collective. No handler runs until `start`.
  Runtime(const Config& config, Join join);

  void start();
  void on_exit(std::function<void()> callback);

  /// Collective, from the thread that started it.
  void shut_down();

  [[nodiscard]] Group& group() noexcept { return groups_.world(); }
  [[nodiscard]] const Config& config() const noexcept { return config_; }
  [[nodiscard]] const Liveness& liveness() const noexcept { return liveness_; }
  [[nodiscard]] Stats stats();
  [[nodiscard]] Pe first_pe_on_host() const;

 private:
  Executor::Options plan_threads(const AllOpenMpPlaces& openmp_places);
  LivenessTree join_liveness_tree();
  RollCall::Doing doing();
  bool any_has_exit_callbacks();
  std::function<void()> take_exit_callback();

  Config config_;
  const PlaceClaim place_claim_;
  const ForkWatch fork_watch_;
  std::unique_ptr<AllOpenMpPlaces> openmp_places_ =
      std::make_unique<AllOpenMpPlaces>();  // until all threads have started
  std::unique_ptr<Bootstrap> bootstrap_;
  const Pe my_pe_;
  Vigil vigil_;
  const std::vector<Card> cards_;
  Liveness liveness_;
  Transport transport_;
  GroupTable groups_;
  Channel channel_;
  Executor executor_;
  Profile profile_;
  Messenger messenger_;
  Collectives collectives_;
  CollectiveService collective_service_;
  const std::shared_ptr<Registry> registry_;

  std::mutex exit_mutex_;
  std::vector<std::function<void()>> exit_callbacks_;
  std::atomic<bool> ending_{false};  // in the first quiescence of the end

  RollCall roll_call_;
  StallReport stall_report_;
  std::optional<BlockedThreadWatch> blocked_threads_;
};

}  // namespace lamellar::detail
