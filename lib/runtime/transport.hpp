#pragma once

#include <filesystem>
#include <memory>

#include <lamellar/config.hpp>

#include "backends/plugins.hpp"
#include "lib/bootstrap/grid.hpp"
#include "lib/membership/census.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// Sets the back end that "unset" stands for in a job with these PEs. Throws ConfigError, on
/// every PE, for one that cannot run it.
void choose_backend(Config& config, const Census& census, Pe my_pe);

/// Sets the routing that `auto` stands for. The budget is that of the job's poorest worker.
void choose_routing(Config& config, std::size_t num_pes, std::size_t budget_per_worker);

/// A PE's way to the others: its heap, and the lamella that the settings choose.
class Transport {
 public:
  /// Collective. `config` names the back end. `network` needs only what no setting says.
  Transport(const Config& config, Bootstrap& bootstrap, const Census& census, const Grid& grid,
            HostUsage host, const std::filesystem::path& plugins = plugin_directory(),
            NetworkOptions network = {});

  [[nodiscard]] const std::shared_ptr<Heap>& heap() const noexcept { return heap_; }
  [[nodiscard]] const Doorbell& doorbell() const noexcept { return doorbell_; }
  [[nodiscard]] Lamella& lamella() const noexcept { return *lamella_; }

 private:
  std::shared_ptr<Heap> heap_;
  Doorbell doorbell_;
  std::unique_ptr<Lamella> lamella_;
};

}  // namespace lamellar::detail
