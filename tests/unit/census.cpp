// `unit --source-file='*/census.cpp'` prints what start-up reads.
#include "lib/membership/census.hpp"

#include <cmath>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <lamellar/error.hpp>
#include <lamellar/hash.hpp>

#include "lib/bootstrap/grid.hpp"
#include "lib/support/posix.hpp"
#include "lib/support/settings.hpp"
#include "tests/simulator/bootstrap.hpp"

using namespace lamellar;
using namespace lamellar::detail;

namespace {

/// With the real sizes of all that a PE says, and two CPUs that it shares with no other.
PeerInfo peer_on_host(Pe pe, Pe host) {
  static const PeerInfo real = PeerInfo::of_this_process(0, parse_config({}), random_token());
  PeerInfo info = real;
  info.pe = pe;
  for (std::string* name : {&info.host, &info.kernel, &info.place}) *name += std::to_string(host);
  info.token.replace(0, 7, fmt::format("{:07}", pe));
  info.cpus = {static_cast<std::uint16_t>(pe % 500), static_cast<std::uint16_t>(pe % 500 + 500)};
  return info;
}

std::string errors_of(std::size_t num_pes, const std::function<void(Bootstrap&)>& start) {
  std::vector<std::string> errors;
  SimulatedBootstrap::run(num_pes, [&](Bootstrap& bootstrap) {
    try {
      start(bootstrap);
    } catch (const ConfigError& error) {
      errors.emplace_back(error.what());
    }
  });
  REQUIRE(errors == std::vector(num_pes, errors.at(0)));
  return errors.front();
}

}  // namespace

TEST_CASE("every PE learns the hosts and its own place, however the ranks are dealt") {
  constexpr std::size_t size = 333;
  const std::vector<std::function<Pe(Pe)>> dealings{
      [](Pe pe) { return pe / 48; }, [](Pe pe) { return pe % 7; }, [](Pe pe) { return pe; },
      [](Pe /*pe*/) { return 0; }, [](Pe pe) { return mix(pe) % 23; }};
  for (const auto& host_of : dealings) {
    SimulatedBootstrap::run(size, [&](Bootstrap& bootstrap) {
      const Pe me = bootstrap.my_pe();
      PeerInfo own = peer_on_host(me, host_of(me));
      if (me == 200) own.buffer_budget = 1000;
      own.may_pin = me != 100 || &host_of == dealings.data();
      const Census census = take_census(bootstrap, own);
      CHECK(census.all_may_pin == (&host_of == dealings.data()));
      std::vector<Pe> near;
      for (Pe pe = 0; pe < size; ++pe) {
        if (host_of(pe) == host_of(me)) near.push_back(pe);
      }
      CHECK(census.layout.pes_on_host_of(me) == near);
      CHECK((census.own.host == near.front() && census.own.pes_on_kernel == near.size()));
      CHECK((census.own.threads == 2 && census.least_budget_per_worker == 500));
      near.resize(me == near.front() ? near.size() : 1);
      CHECK(std::ranges::equal(census.own.tokens, near, {}, {},
                               [](Pe pe) { return peer_on_host(pe, 0).token; }));
    });
  }
}

TEST_CASE("an error of one PE of many is thrown on all") {
  CHECK(errors_of(200, [](Bootstrap& bootstrap) {
          PeerInfo own = peer_on_host(bootstrap.my_pe(), 0);
          if (own.pe >= 150) own.settings.front() = "another";
          take_census(bootstrap, own);
        }).find("but PE 150 has another") != std::string::npos);
  CHECK(errors_of(200, [](Bootstrap& bootstrap) {
          bootstrap.exchange_or_throw([&]() -> std::string {
            if (bootstrap.my_pe() % 70 == 69) throw ConfigError("no card");
            return {};
          });
        }) == "on PE 69: no card");
}

TEST_CASE("what a PE reads at start-up grows no faster than the root of P") {
  for (const bool has_large_hosts : {true, false}) {
    double most_per_root = 0;
    for (const std::size_t size : {64, 256, 1024, 10'000}) {
      const HostLayout layout = HostLayout::in_blocks(size, has_large_hosts ? ceil_sqrt(size) : 1);
      const Grid grid(layout);
      const std::size_t read = SimulatedBootstrap::run(size, [&](Bootstrap& bootstrap) {
        const Pe me = bootstrap.my_pe();
        CHECK(take_census(bootstrap, peer_on_host(me, layout.host_of(me))).layout.hosts().size() ==
              layout.hosts().size());
        // The address of a parent in the liveness tree, and then those of the network.
        bootstrap.exchange_or_throw([] { return std::string(60, 'l'); }, std::array{Pe{0}});
        bootstrap.exchange_or_throw([] { return std::string(300, 'n'); }, grid.neighbours_of(me));
      });
      fmt::print("{:5} PEs on {:5} hosts: a PE reads up to {} KiB\n", size, layout.hosts().size(),
                 read >> 10);
      const double per_root = static_cast<double>(read) / std::sqrt(static_cast<double>(size));
      if (size == 10'000) CHECK(per_root <= most_per_root);
      most_per_root = std::max(most_per_root, per_root);
    }
  }
}
