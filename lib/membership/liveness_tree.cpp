#include "lib/membership/liveness_tree.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/kvs/client.hpp"
#include "lib/bootstrap/kvs/link_listener.hpp"
#include "lib/membership/report_token.hpp"
#include "lib/support/tree.hpp"

namespace lamellar::detail {
namespace {

constexpr std::string_view advice = "set LAMELLAR_INTERFACE to an interface that all hosts reach";

void await_hosts(LivenessTree& tree, std::span<const Pe> hosts, kvs::LinkListener& listener,
                 Seconds timeout) {
  const Deadline deadline = deadline_after(timeout);
  std::map<std::string, UniqueFd> arrived;
  for (pollfd bell = listener.readable();
       arrived.size() < hosts.size() && poll_until({&bell, 1}, deadline);)
    arrived.merge(listener.take());
  std::vector<Pe> missing;
  for (const Pe pe : hosts) {
    tree.children.push_back({pe, std::move(arrived[std::to_string(pe)])});
    if (!tree.children.back().socket) missing.push_back(pe);
  }
  if (missing.empty()) return;
  throw Error(fmt::format("{} at {}; {}", describe_missing(missing, timeout),
                          listener.address().place(), advice));
}

UniqueFd call_parent(Pe parent, const std::string& address, Pe my_pe, Seconds timeout) {
  try {
    return kvs::Client(kvs::Address::parse(address), deadline_after(timeout),
                       kvs::Client::Arrival::awaited)
        .link(std::to_string(my_pe));
  } catch (const Error& error) {
    throw Error(fmt::format("PE {} is out of reach ({}); {}", parent, error.what(), advice));
  }
}

}  // namespace

LivenessTree grow_liveness_tree(const Config& config, Bootstrap& bootstrap, const Census& census,
                                HostStar host) {
  LivenessTree tree;
  const Pe my_pe = bootstrap.my_pe();
  const Seconds timeout(config.startup_timeout);
  const bool is_hub = host.is_hub();
  tree.report_token = host.broadcast(is_hub ? ReportToken::create() : UniqueFd());
  for (HostStar::Link& link : std::move(host).take_links())
    tree.children.push_back({link.pe, std::move(link.socket).release()});
  if (!is_hub) tree.parent = std::move(std::exchange(tree.children, {}).front());
  const auto hosts = census.layout.hosts();
  if (hosts.size() == 1) return tree;

  std::vector<Pe> above;
  std::vector<Pe> below;
  if (is_hub) {
    const auto own =
        static_cast<std::size_t>(std::ranges::lower_bound(hosts, my_pe) - hosts.begin());
    for (const std::size_t other : tree_neighbours(own, hosts.size()))
      (other < own ? above : below).push_back(hosts[other]);
  }
  std::optional<kvs::LinkListener> listener;
  const auto listen = [&] {
    if (below.empty()) return std::string();
    return listener
        .emplace(own_interface(config.interface, bootstrap.reachable_host()).address,
                 config.port_range)
        .address()
        .whole();
  };
  const std::vector<std::string> addresses = bootstrap.exchange_or_throw(listen, above);
  if (!above.empty())
    tree.parent = {above.front(), call_parent(above.front(), addresses.front(), my_pe, timeout)};
  if (listener) await_hosts(tree, below, *listener, timeout);
  return tree;
}

}  // namespace lamellar::detail
