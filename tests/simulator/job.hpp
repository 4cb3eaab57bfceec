#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include <lamellar/team.hpp>

#include "lib/collectives/collectives.hpp"
#include "lib/objects/registry.hpp"
#include "lib/support/settings.hpp"
#include "tests/simulator/network.hpp"

namespace lamellar::detail {

/// Many PEs of the real code, from the command queues up to the objects, on a SimulatedNetwork.
/// Each has one worker and no progress thread, and only one runs at a time.
class SimulatedJob {
 public:
  struct Member {
    Member(SimulatedJob& job, Pe pe);
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member();

    TeamTable teams;
    Channel channel;
    Executor executor;
    Messenger messenger;
    Rma rma;
    Collectives collectives;
    CollectiveService service;
    std::shared_ptr<Registry> registry;
    Worker& worker;
  };

  using Main = std::function<void(const Team&)>;

  /// Only the first `present` of the PEs exist; what is sent to the others is lost.
  SimulatedJob(HostLayout hosts, std::size_t present, const Environment& settings,
               const SimulatedNetwork::Conditions& conditions = {});

  /// Has every PE call `begin`, which may spawn tasks but must not wait, and then do all that it
  /// can in each step of the network. Gives the steps until nothing is in flight. One thread can
  /// run thousands so.
  std::size_t run_in_steps(const Main& begin);

  /// Runs `main` as every PE's program, each on a thread of its own, and ends as a World does. The
  /// seed decides who runs when, provided that `Clock` gives the network's time.
  void run(const Main& main);

  const HostLayout layout;
  const Grid grid;
  const Config config;
  const Doorbell doorbell;
  const std::shared_ptr<Heap> heap;      ///< Of all PEs.
  std::map<std::size_t, Routes> routes;  ///< By the length of a row.
  SimulatedNetwork network;
  std::vector<std::unique_ptr<Member>> pes;
};

}  // namespace lamellar::detail
