// What grows with the number of PEs. `unit --source-file='*/scale.cpp'` prints the counts.
#include <malloc.h>

#include <algorithm>
#include <bit>
#include <set>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <lamellar/hash.hpp>

#include "tests/simulator/job.hpp"

using namespace lamellar;
using namespace lamellar::detail;

namespace {

std::size_t allocated_bytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

struct Cost {
  std::size_t steps;
  std::size_t commands = 0;  ///< Of the busiest PE.
  std::size_t crossing = 0;  ///< How many PEs have sent to another host.
};

template <class Start, class Check>
Cost cost_of(SimulatedJob& job, Start start, Check is_right) {
  std::vector<std::invoke_result_t<Start, const Team&>> futures;
  Cost cost{job.run_in_steps([&](const Team& team) { futures.push_back(start(team)); })};
  for (auto& future : futures) REQUIRE((state_of(future).ready() && is_right(future)));
  for (Pe pe = 0; pe < job.pes.size(); ++pe) {
    const std::vector<Pe>& destinations = job.network.endpoints[pe].destinations;
    cost.commands = std::max(cost.commands, destinations.size());
    const auto is_far = [&](Pe other) {
      return job.layout.host_of(other) != job.layout.host_of(pe);
    };
    cost.crossing += std::ranges::any_of(destinations, is_far) ? 1 : 0;
  }
  return cost;
}

std::array<Cost, 3> costs_of_collectives(SimulatedJob& job) {
  const std::size_t size = job.pes.size();
  return {cost_of(
              job, [](const Team& team) { return team.async_barrier(); },
              [](Future<void>& done) { return done.get(), true; }),
          cost_of(
              job, [](const Team& team) { return team.async_all_reduce(team.my_pe(), op::sum); },
              [=](Future<Pe>& sum) { return sum.get() == size * (size - 1) / 2; }),
          cost_of(
              job, [](const Team& team) { return team.async_broadcast(team.my_pe(), 5); },
              [](Future<Pe>& root) { return root.get() == 5; })};
}

/// Runs `work` as a task, which may wait.
template <class Work>
void spawn(Work work) {
  auto task = std::make_unique<SpawnedTask<AsTask, Work>>(AsTask{&TaskHost::current()}, work);
  TaskHost::current().begin_task(*task);
  Future<void>(task.release()).detach();
}

void post_kilobyte(const Team& team, Pe pe) {
  team.post(pe, [](const std::array<char, 1000>& /*bytes*/) {}, std::array<char, 1000>{});
}

std::uint64_t posts_run = 0;

/// Each posts 8 bytes at a time to random PEs. On the grid they are one row, which is all that a
/// PE of that row hears from on first hops.
void post_at_random(SimulatedJob& job, std::size_t senders, std::uint64_t posts) {
  posts_run = 0;
  job.run_in_steps([=](const Team& team) {
    if (team.my_pe() >= senders) return;
    spawn([=] {
      for (std::uint64_t i = 0, pes = team.num_pes(), seed = team.my_pe() * posts; i < posts; ++i) {
        team.post((mix(seed + i) >> 32) * pes >> 32, [](std::uint64_t one) { posts_run += one; },
                  std::uint64_t{1});
      }
    });
  });
  CHECK(posts_run == senders * posts);
  for (const auto& pe : job.pes) CHECK(is_idle({&pe->teams.world().messages, 1}));
}

}  // namespace

TEST_CASE("in a large job batches stay large, and peers and tables few") {
  for (const std::size_t size : {64, 256, 1024, 10'000}) {
    for (const std::size_t per_host : {ceil_sqrt(size), std::size_t{1}}) {
      const std::size_t before = allocated_bytes();
      const auto empty =
          std::make_unique<SimulatedJob>(HostLayout::in_blocks(size, per_host), 1, Environment());
      empty->pes.clear();
      const std::size_t shared_tables = allocated_bytes() - before;

      SimulatedJob job(HostLayout::in_blocks(size, per_host), size, {});
      const std::array costs = costs_of_collectives(job);
      for (const Cost& cost : costs) {
        CHECK(cost.steps <= 2 * std::bit_width(size));
        CHECK(cost.commands <= 2 * std::bit_width(size));
      }
      constexpr Pe busy = 1;
      Stats first;
      job.pes[busy]->messenger.add_counters(first);
      post_at_random(job, ceil_sqrt(size), size > 1024 ? 300'000 : 1'000'000);
      Stats stats;
      job.pes[busy]->messenger.add_counters(stats);
      const std::size_t batch =
          (stats.bytes_sent - first.bytes_sent) / (stats.batches_sent - first.batches_sent);

      // All that the PE has allocated, but for the buffers that its budget counts.
      const std::size_t with_it = allocated_bytes();
      const std::size_t buffers =
          job.config.routing == "grid" ? job.pes[busy]->messenger.open_bytes() : 0;
      job.pes[busy].reset();
      const std::size_t tables = shared_tables + with_it - allocated_bytes() - buffers;

      CHECK(batch >= 8 << 10);
      CHECK(stats.peers_contacted <= 300);
      CHECK(tables <= 1 << 20);
      fmt::print(
          "{:5} PEs, {:3} a host, {:6}: batch {} KiB, {} peers, tables {} KiB; steps: barrier {}, "
          "all_reduce {}; {} PEs cross the network\n",
          size, per_host, job.config.routing, batch >> 10, stats.peers_contacted, tables >> 10,
          costs[0].steps, costs[1].steps, costs[1].crossing);
    }
  }
}

TEST_CASE("one PE of each host crosses the network for a small collective") {
  for (const std::size_t hosts : {2, 3, 5, 12}) {
    SimulatedJob job(HostLayout::in_blocks(8 * hosts, 8), 8 * hosts, {});
    for (const Cost& cost : costs_of_collectives(job)) CHECK(cost.crossing == hosts);
  }
}

TEST_CASE("acknowledgements go back in bundles, and a lone request goes straight") {
  SimulatedJob job(HostLayout::in_blocks(100, 10), 100, {{"ROUTING", "grid"}});
  post_at_random(job, 100, 1000);
  for (Pe pe = 0; pe < 100; ++pe) {
    const std::vector<Pe>& destinations = job.network.endpoints[pe].destinations;
    CHECK(std::ranges::includes(job.grid.neighbours_of(pe),
                                std::set(destinations.begin(), destinations.end())));
    CHECK(destinations.size() < 100);
  }

  Future<Pe> source;
  const std::size_t steps = job.run_in_steps([&](const Team& team) {
    if (team.my_pe() == 1)
      source = team.exec_am_pe(57, [](Context& here) { return here.source_pe(); });
  });
  CHECK((steps == 2 && source.get() == 1));
}

TEST_CASE(
    "with 4096 peers, buffers stay in the budget and each PE flushes to its successor first") {
  constexpr std::size_t size = 4096;
  SimulatedJob job(HostLayout::in_blocks(size, 1), 4,
                   {{"BUFFER_BUDGET", "4M"}, {"ROUTING", "direct"}});
  job.run_in_steps([](const Team& team) {
    for (Pe pe = 0; pe < 16; ++pe) post_kilobyte(team, pe);
  });
  for (Pe pe = 0; pe < job.pes.size(); ++pe)
    CHECK(job.network.endpoints[pe].destinations.front() == pe + 1);

  job.run_in_steps([](const Team& team) {
    for (Pe pe = 16; pe < size; ++pe) post_kilobyte(team, pe);
  });
  for (const auto& endpoint : job.network.endpoints)
    CHECK(endpoint.destinations.size() == size - 16);
  CHECK(job.heap->usage().peak <= job.pes.size() * job.config.buffer_budget / 2);
}
