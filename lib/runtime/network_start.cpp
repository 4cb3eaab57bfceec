#include "lib/runtime/network_start.hpp"

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/cards.hpp"
#include "backends/mux/combining_lamella.hpp"
#include "backends/mux/far_lamella.hpp"
#include "backends/mux/mux_lamella.hpp"
#include "backends/plugins.hpp"
#include "lib/bootstrap/interfaces.hpp"
#include "lib/support/cpu_mask.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

std::string advice_for(const Config& config) {
  return fmt::format(
      "check the links, the firewall and `ulimit -l`, or choose a device that all hosts reach with "
      "{}; `lamellar-info` lists the devices",
      config.backend == "ucx" ? "UCX_NET_DEVICES and UCX_TLS"
                              : "LAMELLAR_ROFI_PROVIDER and LAMELLAR_ROFI_DOMAIN");
}

/// The PEs whose network addresses are read at start-up. The others' are asked for on first use.
std::vector<Pe> first_contacts(const NetworkStart& start) {
  if (start.config.routing == "grid" || start.layout.num_pes() > RankBlocks::least_size)
    return start.grid.neighbours_of(start.bootstrap.my_pe());
  return {start.layout.all_pes().begin(), start.layout.all_pes().end()};
}

/// Spreads a host's PEs over its cards.
NetworkSite choose_card(const Config& config, std::span<const Pe> on_host,
                        NetworkOptions& options) {
  const std::vector<Card> cards = find_cards();
  NetworkSite site{options.num_pes, !cards.empty(), {}, options.interface};
  if (const std::vector<Card> alike = interchangeable(cards); alike.size() > 1) {
    const auto rank = std::ranges::find(on_host, options.my_pe) - on_host.begin();
    const Card& own = card_for(alike, allowed_cpus(), static_cast<std::size_t>(rank));
    options.card = own.name;
    // With fewer PEs than cards, UCX does better to use several for each.
    if (on_host.size() >= alike.size() && !own.port.empty())
      site.ucx_device = own.name + ':' + own.port;
  }
  for (const Card& card : cards) {
    if (std::ranges::count(card.interfaces, config.interface) != 0) options.card = card.name;
  }
  return site;
}

/// Ends the job if that takes too long. UCX tries for ever if it may not lock enough memory.
std::unique_ptr<NetworkLamella> open_in_time(const NetworkStart& start, const NetworkSite& site) {
  const Config& config = start.config;
  std::jthread watchdog;
  std::promise<void> ended;  // is broken, and so ready, before the thread is joined
  watchdog = std::jthread([&config, end = ended.get_future()] {
    if (end.wait_until(deadline_after(Seconds(config.startup_timeout))) !=
        std::future_status::timeout)
      return;
    fail(fmt::format("{} has not opened its devices in {} s (LAMELLAR_STARTUP_TIMEOUT); {}",
                     config.backend, config.startup_timeout, advice_for(config)));
  });
  return open_network(start.plugins, config.backend, start.options, site);
}

/// A PE that only the network reaches, and as a rule a different one for each that asks. It has
/// the next rank on its host, so that the ping goes from each card to the next.
Pe far_partner(const NetworkStart& start, std::size_t pes_on_host) {
  const Pe my_pe = start.bootstrap.my_pe();
  const std::size_t num_pes = start.layout.num_pes();
  if (!start.options.spans_hosts) return (my_pe + 1) % num_pes;
  Pe pe = (my_pe + pes_on_host + (pes_on_host > 1 ? 1 : 0)) % num_pes;
  while (start.layout.host_of(pe) == start.layout.host_of(my_pe)) pe = (pe + 1) % num_pes;
  return pe;
}

/// Collective. A wrong card or a firewall would otherwise be a hang, as the heartbeats take another
/// way. Each PE polls until all have their answers, from a thread, as any call may block.
/// `lamella` holds `far`, and keeps the commands that arrive for its first poll.
void check_reach(const NetworkStart& start, Lamella& lamella, FarLamella& far, Pe partner,
                 const std::string& network) {
  const auto out_of_reach = [&](std::string_view reason) {
    return fmt::format("PE {} is out of reach over {}: {}; {}", partner, network, reason,
                       advice_for(start.config));
  };
  std::promise<void> answer;
  far.ping(partner);
  const std::jthread poller([&](const std::stop_token& stop) {
    or_fail_in_network([&] {
      bool is_answered = false;
      for (auto pause = 50us; !stop.stop_requested(); pause = std::min(2 * pause, 2000us)) {
        try {
          while (lamella.progress()) pause = 50us;
        } catch (const Error& error) {
          throw Error(out_of_reach(error.what()));
        }
        if (far.has_pong() && !std::exchange(is_answered, true)) answer.set_value();
        std::this_thread::sleep_for(pause);
      }
    });
  });
  // The PEs that have their answers wait in the exchange, for the whole timeout.
  const Seconds patience(0.75 * start.config.startup_timeout);
  if (answer.get_future().wait_until(deadline_after(patience)) == std::future_status::timeout) {
    fail(out_of_reach(
        fmt::format("no answer came in {:.3g} s (LAMELLAR_STARTUP_TIMEOUT)", patience.count())));
  }
  start.bootstrap.exchange({});
}

}  // namespace

std::unique_ptr<Lamella> start_network(NetworkStart start, std::unique_ptr<Lamella> near) {
  const Config& config = start.config;
  const Pe my_pe = start.bootstrap.my_pe();
  const std::vector<Pe> on_host = start.layout.pes_on_host_of(my_pe);
  NetworkOptions& options = start.options;
  options.my_pe = my_pe;
  options.num_pes = start.layout.num_pes();
  options.spans_hosts = on_host.size() < options.num_pes;
  options.provider = lower_case(config.rofi_provider);
  options.domain = config.rofi_domain;
  std::vector<Pe> contacts = first_contacts(start);
  // Other addresses are asked of the PEs of its row, which is as a rule its host.
  options.within_host = !near || contacts.size() < options.num_pes;

  // Under a debugger a PE may be away for any time.
  FarLamella::Network network{
      nullptr,
      [plugins = start.plugins](auto device) { return open_card_atomics(plugins, device); },
      Seconds(config.heartbeat_timeout == 0 ? 0 : config.startup_timeout), advice_for(config)};
  const auto open = [&] {
    options.interface = options.spans_hosts
                            ? own_interface(config.interface, start.bootstrap.reachable_host()).name
                            : "lo";
    const NetworkSite site = choose_card(config, on_host, options);
    try {
      network.lamella = open_in_time(start, site);
    } catch (const ConfigError&) {
      throw;
    } catch (const Error& error) {
      throw Error(fmt::format("{}; {}", error.what(), network.advice));
    }
    return network.lamella->address();
  };
  const Pe partner = far_partner(start, on_host.size());
  if (std::ranges::count(contacts, partner) == 0) contacts.push_back(partner);
  std::vector<std::string> addresses = start.bootstrap.exchange_or_throw(open, contacts);

  const std::span<const Pe> near_pes = near ? std::span(on_host) : std::span<const Pe>();
  const std::string description = network.lamella->description();
  auto owned = std::make_unique<FarLamella>(std::move(network), start.grid, my_pe, start.doorbell);
  FarLamella& far = *owned;
  for (std::size_t i = 0; i < contacts.size(); ++i)
    far.connect(contacts[i], std::move(addresses[i]));
  auto both = std::make_unique<MuxLamella>(std::move(near), near_pes,
                                           std::make_unique<CombiningLamella>(std::move(owned)),
                                           options.num_pes);
  check_reach(start, *both, far, partner, description);
  const Path path = both->path_to(partner);
  both->note_usual_path(path);
  log(LogLevel::info, "the network is " + describe(path));
  return both;
}

}  // namespace lamellar::detail
