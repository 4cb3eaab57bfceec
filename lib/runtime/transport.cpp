#include "lib/runtime/transport.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <lamellar/version.hpp>

#include "backends/local/local_lamella.hpp"
#include "backends/mux/mux_lamella.hpp"
#include "backends/shmem/shmem_lamella.hpp"
#include "lib/bootstrap/interfaces.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar::detail {
namespace {

std::unique_ptr<NetworkLamella> join_network(const Config& config, Bootstrap& bootstrap,
                                             const std::filesystem::path& plugins,
                                             NetworkOptions options) {
  options.my_pe = bootstrap.my_pe();
  options.num_pes = bootstrap.num_pes();
  options.provider = lower_case(config.rofi_provider);
  options.domain = config.rofi_domain;
  options.within_host = config.disable_on_node_shmem;
  std::unique_ptr<NetworkLamella> network;
  std::vector<std::string> addresses = bootstrap.all_gather_or_throw([&] {
    options.interface = options.spans_hosts
                            ? own_interface(config.interface, bootstrap.reachable_host()).name
                            : "lo";
    network = open_network(plugins, config.backend, options);
    return network->address();
  });
  network->connect(std::move(addresses));
  log(LogLevel::info, "the network is " + network->description());
  return network;
}

}  // namespace

void choose_backend(Config& config, std::span<const PeerInfo> peers, Pe my_pe) {
  const auto elsewhere = std::ranges::find_if(
      peers, [&](const PeerInfo& info) { return info.place != peers[0].place; });
  const bool spans_hosts = elsewhere != peers.end();
  if (config.backend.empty()) {
    config.backend = spans_hosts        ? compiled_default_backend()
                     : peers.size() > 1 ? "shmem"
                                        : "local";
  }
  if (config.backend == "local" && peers.size() > 1) {
    throw_on_all<ConfigError>(
        fmt::format("LAMELLAR_BACKEND=local runs one PE, but this job has {}; unset it",
                    peers.size()),
        my_pe == 0);
  }
  if (config.backend == "shmem" && spans_hosts) {
    throw_on_all<ConfigError>(
        fmt::format(
            "the shmem back end joins the PEs of one host, but PE 0 is on {} and PE {} on {}; {}",
            peers[0].host, elsewhere - peers.begin(),
            elsewhere->host == peers[0].host ? "another machine or container of that name"
                                             : elsewhere->host,
            compiled_default_backend() == "shmem"
                ? "build lamellar with UCX or libfabric"
                : "unset LAMELLAR_BACKEND or set it to " + compiled_default_backend()),
        my_pe == 0);
  }
}

Transport::Transport(const Config& config, Bootstrap& bootstrap, std::span<const PeerInfo> peers,
                     const std::filesystem::path& plugins, NetworkOptions network)
    : heap_(std::make_shared<Heap>(config.heap_size, config.heap_mode == "static"
                                                         ? Heap::Growth::fixed
                                                         : Heap::Growth::dynamic)) {
  if (config.backend == "local") {
    lamella_ = std::make_unique<LocalLamella>(bootstrap.my_pe(), *heap_, doorbell_);
    return;
  }
  const bool shares_memory = config.backend == "shmem" || !config.disable_on_node_shmem;
  const std::vector<Pe> near = pes_alike(peers, bootstrap.my_pe(), &PeerInfo::place);
  if (shares_memory) {
    HostStar host(peers[near.front()].token, near, bootstrap.my_pe(),
                  Seconds(config.startup_timeout));
    lamella_ = std::make_unique<ShmemLamella>(host, *heap_, doorbell_);
  }
  if (config.backend == "shmem") return;

  network.spans_hosts = near.size() < peers.size();
  auto far = join_network(config, bootstrap, plugins, std::move(network));
  lamella_ = std::make_unique<MuxLamella>(std::move(lamella_),
                                          shares_memory ? std::span(near) : std::span<const Pe>(),
                                          std::move(far), peers.size(), doorbell_);
}

}  // namespace lamellar::detail
