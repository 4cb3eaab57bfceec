#include "lib/membership/liveness_tree.hpp"

#include <condition_variable>
#include <map>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/support/locks.hpp>

#include "lib/bootstrap/host_star.hpp"
#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/kvs/client.hpp"
#include "lib/bootstrap/kvs/server.hpp"
#include "lib/membership/report_token.hpp"

namespace lamellar::detail {
namespace {

/// PE 0's port for the other hosts. A store of its own does the work of keeping strangers out.
class HostListener {
 public:
  explicit HostListener(const std::string& own_address)
      : server_({own_address, 0, random_token()}, [this](const std::string& name, UniqueFd socket) {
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

void await_hosts(LivenessTree& tree, HostListener& listener, Seconds timeout) {
  const Deadline deadline = deadline_after(timeout);
  std::vector<Pe> missing;
  for (Pe pe = 1; pe < tree.first_on_host.size(); ++pe) {
    if (tree.first_on_host[pe] != pe) continue;
    if (!tree.children.emplace_back(LivenessTree::Link{pe, listener.await(pe, deadline)}).socket)
      missing.push_back(pe);
  }
  if (missing.empty()) return;
  throw Error(fmt::format("{} at {}; {}", describe_missing(missing, timeout),
                          listener.address().place(), advice));
}

UniqueFd call_first_pe(const std::string& address, Pe my_pe, Seconds timeout) {
  try {
    return kvs::Client(kvs::Address::parse(address), deadline_after(timeout),
                       kvs::Client::Arrival::awaited)
        .link(std::to_string(my_pe));
  } catch (const Error& error) {
    throw Error(fmt::format("PE 0 is out of reach ({}); {}", error.what(), advice));
  }
}

}  // namespace

LivenessTree grow_liveness_tree(const Config& config, Bootstrap& bootstrap,
                                std::span<const PeerInfo> peers) {
  LivenessTree tree;
  std::map<std::string_view, Pe> firsts;
  for (Pe pe = 0; pe < peers.size(); ++pe)
    tree.first_on_host.push_back(firsts.try_emplace(peers[pe].place, pe).first->second);
  const Pe my_pe = bootstrap.my_pe();
  const Seconds timeout(config.startup_timeout);
  HostStar host(peers[tree.first_on_host[my_pe]].token + "/liveness",
                pes_alike(peers, my_pe, &PeerInfo::place), my_pe, timeout);
  tree.report_token = host.broadcast(host.is_hub() ? ReportToken::create() : UniqueFd());
  for (const HostStar::Link& link : host.links()) {
    LivenessTree::Link copy{link.pe, duplicate(link.socket.readable().fd)};
    if (host.is_hub()) {
      tree.children.push_back(std::move(copy));
    } else {
      tree.parent = std::move(copy);
    }
  }
  if (host.members().size() == peers.size()) return tree;

  std::optional<HostListener> listener;
  const std::vector<std::string> addresses = bootstrap.all_gather_or_throw([&] {
    if (bootstrap.my_pe() != 0) return std::string();
    return listener.emplace(own_interface(config.interface, bootstrap.reachable_host()).address)
        .address()
        .whole();
  });
  if (listener) {
    await_hosts(tree, *listener, timeout);
  } else if (host.is_hub()) {
    tree.parent = {0, call_first_pe(addresses.front(), bootstrap.my_pe(), timeout)};
  }
  return tree;
}

}  // namespace lamellar::detail
