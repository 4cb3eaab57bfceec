// The leader of each block of ranks collects its members' PeerInfo. The leaders shuffle these, so
// that all of one kernel meet at one leader, which works out their placements and sends them back.
// Each leader then publishes its members' placements, and a summary that all PEs read.
#include "lib/membership/census.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/bytes.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/hash.hpp"

namespace lamellar::detail {
namespace {

/// `hosts` hosts with `per_host` PEs in a row on each, whose names are `step` apart. Slurm's block
/// and cyclic distributions both take only a few.
struct HostRun {
  std::uint32_t first;
  std::uint32_t step;
  std::uint32_t hosts;
  std::uint32_t per_host;
};

struct BlockSummary {
  std::string other_program;   ///< The error, if a member runs another than PE 0.
  std::string other_settings;  ///< The same for a setting.
  std::vector<HostRun> hosts;
  std::uint64_t least_budget_per_worker = std::numeric_limits<std::uint64_t>::max();
  bool all_may_pin = true;
  std::string first_host_name;   ///< Only in the first block.
  std::string second_host_name;  ///< Of the first member that is not on PE 0's host.

  template <class Archive>
  void serialize(Archive& archive) {
    archive(other_program, other_settings, hosts, least_budget_per_worker, all_may_pin,
            first_host_name, second_host_name);
  }
};

using Placements = std::vector<std::pair<Pe, Placement>>;

void note_difference(BlockSummary& summary, const PeerInfo& first, const PeerInfo& other) {
  if (!summary.other_program.empty() || !summary.other_settings.empty()) return;
  const auto [ours, theirs] = std::ranges::mismatch(first.settings, other.settings);
  if (other.program != first.program) {
    summary.other_program = fmt::format(
        "PE {} runs another executable or lamellar library than PE 0; every PE must run the same "
        "build",
        other.pe);
  } else if (ours != first.settings.end()) {
    summary.other_settings = fmt::format(
        "PE 0 has {} but PE {} has {}; every PE must have the same", *ours, other.pe, *theirs);
  }
}

std::vector<HostRun> runs_of_hosts(const Placements& members) {
  std::vector<HostRun> runs;
  for (auto member = members.begin(); member != members.end();) {
    const std::uint32_t host = member->second.host;
    std::uint32_t count = 0;
    for (; member != members.end() && member->second.host == host; ++member) ++count;
    if (!runs.empty() && runs.back().per_host == count) {
      HostRun& last = runs.back();
      if (last.hosts == 1) last.step = host - last.first;
      if (host == last.first + last.hosts * last.step) {
        ++last.hosts;
        continue;
      }
    }
    runs.push_back({host, 0, 1, count});
  }
  return runs;
}

/// Takes all PEs of one kernel, in order.
void place_on_kernel(std::span<const PeerInfo> peers, Placements& placements) {
  const CpuShares shares(peers);
  std::map<std::string_view, std::size_t> hubs;  // by place, where in `placements`
  bool has_culprit = false;
  for (const PeerInfo& peer : peers) {
    const auto [hub, is_hub] = hubs.try_emplace(peer.place, placements.size());
    Placement& own = placements.emplace_back(peer.pe, Placement()).second;
    auto& [host, of_hub] = placements[hub->second];
    own.threads = shares.threads(peer);
    own.cpus = peer.cpus.size();
    if (peer.quota.cpus != 0)
      own.cpus = std::min(own.cpus, static_cast<std::uint64_t>(std::ceil(peer.quota.cpus)));
    own.is_oversubscribed = shares.oversubscribed(peer);
    own.pes_per_cpu = shares.pes_per_cpu(peer);
    own.pes_on_kernel = peers.size();
    own.is_first_on_kernel = &peer == peers.data();
    own.has_too_many_workers =
        own.threads > 1 && own.is_oversubscribed && !std::exchange(has_culprit, true);
    own.host = static_cast<std::uint32_t>(host);
    of_hub.tokens.push_back(peer.token);
    if (!is_hub) own.tokens.push_back(of_hub.tokens.front());
  }
}

/// Collective. Each leader gives its items to the leaders of the blocks that `block_for` names, and
/// gets theirs in the order of the givers.
template <class Item, class BlockFor>
std::vector<Item> shuffle(Bootstrap& bootstrap, std::vector<Item> items, BlockFor block_for) {
  const RankBlocks blocks(bootstrap.num_pes());
  if (blocks.count() == 1) return items;
  Bootstrap::Request request;
  if (const Pe my_pe = bootstrap.my_pe(); blocks.leader_of(my_pe) == my_pe) {
    std::vector<std::vector<Item>> shares(blocks.count());
    for (Item& item : items) shares[block_for(item)].push_back(std::move(item));
    for (const std::vector<Item>& share : shares) request.values.push_back(to_bytes(share));
    request.wanted = blocks.of_leaders(blocks.block_of(my_pe));
  }
  items.clear();
  for (const std::string& share : bootstrap.exchange(request))
    std::ranges::move(from_bytes<std::vector<Item>>(share), std::back_inserter(items));
  return items;
}

/// Collective. The placements of a leader's members, in order.
Placements place(Bootstrap& bootstrap, const std::vector<PeerInfo>& members) {
  const RankBlocks blocks(bootstrap.num_pes());
  std::map<std::string, std::vector<PeerInfo>> kernels;
  for (const PeerInfo& peer : shuffle(bootstrap, members, [&](const PeerInfo& each) {
         return stable_hash(each.kernel) % blocks.count();
       }))
    kernels[peer.kernel].push_back(peer);
  Placements placements;
  for (const auto& [kernel, peers] : kernels) place_on_kernel(peers, placements);
  placements = shuffle(bootstrap, std::move(placements),
                       [&](const auto& each) { return blocks.block_of(each.first); });
  std::ranges::sort(placements, {}, [](const auto& each) { return each.first; });
  return placements;
}

/// Collective. What this PE publishes: for a leader the summary, and then each member's placement.
std::vector<std::string> sum_up_block(Bootstrap& bootstrap, const PeerInfo& own) {
  Bootstrap::Request request{{to_bytes(own)},
                             RankBlocks(bootstrap.num_pes()).of_members(own.pe, 0)};
  if (!request.wanted.empty()) request.wanted.push_back({0, 0});
  std::vector<PeerInfo> members;
  for (const std::string& bytes : bootstrap.exchange(request))
    members.push_back(from_bytes<PeerInfo>(bytes));
  if (members.empty()) return place(bootstrap, {}), std::vector<std::string>();

  BlockSummary summary;
  const PeerInfo first = std::move(members.back());
  members.pop_back();
  if (own.pe == 0) summary.first_host_name = own.host;
  for (PeerInfo& member : members) {
    note_difference(summary, first, member);
    member.settings.clear();
    summary.all_may_pin &= member.may_pin;
    if (summary.second_host_name.empty() && member.place != first.place)
      summary.second_host_name = member.host;
  }

  const Placements placements = place(bootstrap, members);
  std::vector<std::string> values(1);
  for (const auto& [pe, placement] : placements) {
    values.push_back(to_bytes(placement));
    summary.least_budget_per_worker = std::min(
        summary.least_budget_per_worker, members[pe - own.pe].buffer_budget / placement.threads);
  }
  summary.hosts = runs_of_hosts(placements);
  values.front() = to_bytes(summary);
  return values;
}

}  // namespace

Census take_census(Bootstrap& bootstrap, const PeerInfo& own) {
  const RankBlocks blocks(bootstrap.num_pes());
  const Pe leader = blocks.leader_of(own.pe);
  Bootstrap::Request request{sum_up_block(bootstrap, own), blocks.of_leaders(0)};
  request.wanted.push_back({leader, 1 + own.pe - leader});
  const std::vector<std::string> values = bootstrap.exchange(request);

  BlockSummary all;
  std::vector<std::uint32_t> host_of;
  host_of.reserve(bootstrap.num_pes());
  for (const std::string& bytes : std::span(values).first(blocks.count())) {
    const auto block = from_bytes<BlockSummary>(bytes);
    if (!block.other_program.empty()) throw_on_all<Error>(block.other_program, own.pe == 0);
    if (!block.other_settings.empty()) throw_on_all<ConfigError>(block.other_settings, own.pe == 0);
    for (const HostRun& run : block.hosts) {
      for (std::uint32_t host = 0; host < run.hosts; ++host)
        host_of.insert(host_of.end(), run.per_host, run.first + host * run.step);
    }
    all.least_budget_per_worker =
        std::min(all.least_budget_per_worker, block.least_budget_per_worker);
    all.all_may_pin &= block.all_may_pin;
    all.first_host_name += block.first_host_name;
    if (all.second_host_name.empty()) all.second_host_name = block.second_host_name;
  }
  return {HostLayout(std::move(host_of)),
          from_bytes<Placement>(values.back()),
          all.least_budget_per_worker,
          all.all_may_pin,
          all.first_host_name,
          all.second_host_name};
}

}  // namespace lamellar::detail
