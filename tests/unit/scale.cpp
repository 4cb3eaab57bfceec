// What grows with the number of PEs. `unit --source-file='*/scale.cpp'` prints the counts.
#include <malloc.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/simulator/job.hpp"

using namespace lamellar;
using namespace lamellar::detail;

namespace {

std::size_t allocated_bytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

struct Cost {
  std::size_t steps;
  std::size_t commands;  ///< Of the busiest PE.
};

template <class Start, class Check>
Cost cost_of(SimulatedJob& job, Start start, Check is_right) {
  std::vector<std::invoke_result_t<Start, const Team&>> futures;
  Cost cost{job.run_in_steps([&](const Team& team) { futures.push_back(start(team)); }), 0};
  for (auto& future : futures) REQUIRE((state_of(future).ready() && is_right(future)));
  for (const auto& endpoint : job.network.endpoints)
    cost.commands = std::max(cost.commands, endpoint.destinations.size());
  return cost;
}

std::size_t parcels_seen = 0;
void post_parcel(const Team& team, Pe pe) {
  team.post(
      pe, [](const std::array<char, 1000>& /*parcel*/) { ++parcels_seen; },
      std::array<char, 1000>{});
}

}  // namespace

TEST_CASE("small collectives grow as log P, and buffers stay in the budget") {
  for (const std::size_t size : {16, 64, 256, 1024}) {
    const std::size_t before = allocated_bytes();
    SimulatedJob job(size, size, {{"BUFFER_BUDGET", "4M"}});
    const std::size_t tables = (allocated_bytes() - before) / size;

    const Cost barrier = cost_of(
        job, [](const Team& team) { return team.async_barrier(); },
        [](Future<void>& done) { return done.get(), true; });
    const Cost reduce = cost_of(
        job, [](const Team& team) { return team.async_all_reduce(team.my_pe(), op::sum); },
        [=](Future<Pe>& sum) { return sum.get() == size * (size - 1) / 2; });
    const Cost broadcast = cost_of(
        job, [](const Team& team) { return team.async_broadcast(team.my_pe(), 5); },
        [](Future<Pe>& root) { return root.get() == 5; });
    const auto log_size = static_cast<std::size_t>(std::countr_zero(size));
    for (const Cost& cost : {barrier, reduce, broadcast})
      CHECK((cost.steps <= log_size && cost.commands <= 2 * log_size));

    // PE 1 posts to all, and all post to PE 0.
    parcels_seen = 0;
    const std::size_t quiet = allocated_bytes();
    job.run_in_steps([=](const Team& team) {
      for (Pe pe = 0; pe < size && team.my_pe() == 1; ++pe) post_parcel(team, pe);
      post_parcel(team, 0);
    });
    CHECK(parcels_seen == 2 * size);
    std::size_t buffers = 0;
    for (const auto& pe : job.pes) buffers = std::max<std::size_t>(buffers, pe.heap->usage().peak);
    CHECK(buffers <= job.config.buffer_budget);
    fmt::print(
        "{:4} PEs; steps and commands: barrier {} {}, all_reduce {} {}, broadcast {} {}; KiB: "
        "tables {}, buffers {}, more for each peer {}\n",
        size, barrier.steps, barrier.commands, reduce.steps, reduce.commands, broadcast.steps,
        broadcast.commands, tables >> 10, buffers >> 10, (allocated_bytes() - quiet) / size >> 10);
  }
}

TEST_CASE(
    "with 4096 peers, buffers stay in the budget and each PE flushes to its successor first") {
  constexpr std::size_t size = 4096;
  SimulatedJob job(size, 4, {{"BUFFER_BUDGET", "4M"}});
  job.run_in_steps([](const Team& team) {
    for (Pe pe = 0; pe < 16; ++pe) post_parcel(team, pe);
  });
  for (Pe pe = 0; pe < job.pes.size(); ++pe)
    CHECK(job.network.endpoints[pe].destinations.front() == pe + 1);

  job.run_in_steps([](const Team& team) {
    for (Pe pe = 16; pe < size; ++pe) post_parcel(team, pe);
  });
  for (Pe pe = 0; pe < job.pes.size(); ++pe) {
    CHECK(job.network.endpoints[pe].destinations.size() == size - 16);
    CHECK(job.pes[pe].heap->usage().peak <= job.config.buffer_budget);
  }
}
