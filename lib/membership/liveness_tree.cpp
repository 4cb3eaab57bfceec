#include "lib/membership/liveness_tree.hpp"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/support/locks.hpp>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/kvs/client.hpp"
#include "lib/bootstrap/kvs/server.hpp"
#include "lib/membership/report_token.hpp"
#include "lib/support/tree.hpp"

namespace lamellar::detail {
namespace {

/// A PE's port for the hosts below it. A store of its own does the work of keeping strangers out.
class HostListener {
 public:
  HostListener(const std::string& own_address, std::string_view port_range)
      : server_({own_address, 0, random_token()}, port_range,
                [this](const std::string& name, UniqueFd socket) {
                  const ScopedLock lock(mutex_);
                  arrived_[name] = std::move(socket);
                  changed_.notify_one();
                }) {}

  [[nodiscard]] const kvs::Address& address() const noexcept { return server_.address(); }

  /// An empty socket if the PE has not called by the deadline.
  UniqueFd await(Pe pe, Deadline deadline) {
    const std::string name = std::to_string(pe);
    const ScopedLock lock(mutex_);
    changed_.wait_until(mutex_, deadline, [&] {
      mutex_.assert_held();
      return arrived_.contains(name);
    });
    return std::move(arrived_[name]);
  }

 private:
  ThreadMutex mutex_;
  std::condition_variable_any changed_;
  std::map<std::string, UniqueFd> arrived_ LAMELLAR_GUARDED_BY(mutex_);
  kvs::Server server_;
};

constexpr std::string_view advice = "set LAMELLAR_INTERFACE to an interface that all hosts reach";

void await_hosts(LivenessTree& tree, std::span<const Pe> hosts, HostListener& listener,
                 Seconds timeout) {
  const Deadline deadline = deadline_after(timeout);
  std::vector<Pe> missing;
  for (const Pe pe : hosts) {
    if (!tree.children.emplace_back(LivenessTree::Link{pe, listener.await(pe, deadline)}).socket)
      missing.push_back(pe);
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
  std::optional<HostListener> listener;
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
