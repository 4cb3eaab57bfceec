#pragma once

#include <deque>
#include <functional>
#include <memory>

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
    Member(SimulatedJob& job, Pe pe, std::size_t size);
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member();

    std::shared_ptr<Heap> heap;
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
  SimulatedJob(std::size_t size, std::size_t present, const Environment& settings,
               const SimulatedNetwork::Conditions& conditions = {});

  /// Has every PE call `begin`, which must not wait, and then do all that it can in each step of
  /// the network. Gives the steps until nothing is in flight. One thread can run thousands so.
  std::size_t run_in_steps(const Main& begin);

  /// Runs `main` as every PE's program, each on a thread of its own, and ends as a World does. The
  /// seed decides who runs when, provided that `Clock` gives the network's time.
  void run(const Main& main);

  const Config config;
  const Doorbell doorbell;
  SimulatedNetwork network;
  std::deque<Member> pes;
};

}  // namespace lamellar::detail
