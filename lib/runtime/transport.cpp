#include "lib/runtime/transport.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <lamellar/version.hpp>

#include "backends/local/local_lamella.hpp"
#include "backends/mux/mux_lamella.hpp"
#include "backends/shmem/shmem_lamella.hpp"
#include "lib/bootstrap/interfaces.hpp"
#include "lib/link/budget.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar::detail {
namespace {

/// The PEs whose network addresses are read at start-up. The others' are asked for on first use.
std::vector<Pe> first_contacts(const Config& config, const HostLayout& layout, const Grid& grid,
                               Pe my_pe) {
  if (config.routing == "grid" || layout.num_pes() > RankBlocks::least_size)
    return grid.neighbours_of(my_pe);
  return {layout.all_pes().begin(), layout.all_pes().end()};
}

}  // namespace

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
                     const Grid& grid, const std::filesystem::path& plugins, NetworkOptions network)
    : heap_(std::make_shared<Heap>(config.heap_size, config.heap_mode == "static"
                                                         ? Heap::Growth::fixed
                                                         : Heap::Growth::dynamic)) {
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
  if (config.backend == "shmem") return;

  network.my_pe = my_pe;
  network.num_pes = bootstrap.num_pes();
  network.spans_hosts = near.size() < bootstrap.num_pes();
  network.provider = lower_case(config.rofi_provider);
  network.domain = config.rofi_domain;
  network.within_host = config.disable_on_node_shmem;
  std::unique_ptr<NetworkLamella> far;
  const auto open = [&] {
    network.interface = network.spans_hosts
                            ? own_interface(config.interface, bootstrap.reachable_host()).name
                            : "lo";
    far = open_network(plugins, config.backend, network);
    return far->address();
  };
  const std::vector<Pe> contacts = first_contacts(config, census.layout, grid, my_pe);
  std::vector<std::string> addresses = bootstrap.exchange_or_throw(open, contacts);
  log(LogLevel::info, "the network is " + far->description());
  auto both = std::make_unique<MuxLamella>(std::move(lamella_),
                                           shares_memory ? std::span(near) : std::span<const Pe>(),
                                           std::move(far), grid, my_pe, doorbell_);
  for (std::size_t i = 0; i < contacts.size(); ++i)
    both->connect(contacts[i], std::move(addresses[i]));
  lamella_ = std::move(both);
}

}  // namespace lamellar::detail
