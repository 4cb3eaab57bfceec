#include "lib/runtime/transport.hpp"

#include <utility>

#include <fmt/format.h>

#include <lamellar/version.hpp>

#include "backends/local/local_lamella.hpp"
#include "backends/shmem/shmem_lamella.hpp"
#include "lib/link/budget.hpp"
#include "lib/runtime/network_start.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

void choose_routing(Config& config, std::size_t num_pes, std::size_t budget_per_worker) {
  if (config.routing != "auto") return;
  // With few PEs a second hop would save too few buffers to pay for itself.
  constexpr std::size_t least_pes = 17;
  constexpr std::size_t large_buffer = std::size_t{32} << 10;
  const bool is_short = Budget(budget_per_worker).open / num_pes < large_buffer;
  config.routing = num_pes >= least_pes && is_short ? "grid" : "direct";
}

void choose_backend(Config& config, const Census& census, Pe my_pe) {
  const std::size_t num_pes = census.layout.num_pes();
  const bool spans_hosts = census.layout.hosts().size() > 1;
  if (config.backend.empty()) {
    config.backend = spans_hosts ? compiled_default_backend() : num_pes > 1 ? "shmem" : "local";
  }
  if (config.backend == "local" && num_pes > 1) {
    throw_on_all<ConfigError>(
        fmt::format("LAMELLAR_BACKEND=local runs one PE, but this job has {}; unset it", num_pes),
        my_pe == 0);
  }
  if (config.backend == "shmem" && spans_hosts) {
    throw_on_all<ConfigError>(
        fmt::format(
            "the shmem back end joins the PEs of one host, but PE 0 is on {} and PE {} on {}; {}",
            census.first_host_name, census.layout.hosts()[1],
            census.second_host_name == census.first_host_name
                ? "another machine or container of that name"
                : census.second_host_name,
            compiled_default_backend() == "shmem"
                ? "build lamellar with UCX or libfabric"
                : "unset LAMELLAR_BACKEND or set it to " + compiled_default_backend()),
        my_pe == 0);
  }
}

Transport::Transport(const Config& config, Bootstrap& bootstrap, const Census& census,
                     const Grid& grid, HostUsage host, const std::filesystem::path& plugins,
                     NetworkOptions network)
    : heap_(std::make_shared<Heap>(
          config.heap_size,
          config.heap_mode == "static" ? Heap::Growth::fixed : Heap::Growth::dynamic,
          std::move(host))) {
  if (config.backend == "local") {
    lamella_ = std::make_unique<LocalLamella>(bootstrap.my_pe(), *heap_, doorbell_);
    return;
  }
  const bool shares_memory = config.backend == "shmem" || !config.disable_on_node_shmem;
  const Pe my_pe = bootstrap.my_pe();
  const std::vector<Pe> near = census.layout.pes_on_host_of(my_pe);
  if (shares_memory) {
    lamella_ = std::make_unique<ShmemLamella>(census.own.tokens.front(), near, my_pe,
                                              Seconds(config.startup_timeout), *heap_, doorbell_);
  }
  // A step on one node may have no right to the network, as on Slingshot.
  if (shares_memory && near.size() == bootstrap.num_pes()) {
    if (config.backend != "shmem" && my_pe == 0)
      log(LogLevel::info, "all PEs share this host's memory, so no network is opened");
    return;
  }
  network.may_lend = census.all_may_pin;
  lamella_ = start_network(
      {config, bootstrap, census.layout, grid, doorbell_, plugins, std::move(network)},
      std::move(lamella_));
}

}  // namespace lamellar::detail
