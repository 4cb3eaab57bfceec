#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include <lamellar/team.hpp>

#include "backends/command_buffer.hpp"
#include "backends/mapped_lamella.hpp"
#include "lib/collectives/collectives.hpp"
#include "lib/rma/rma.hpp"
#include "lib/support/settings.hpp"

namespace lamellar::detail {

/// Many PEs of the real messaging and collective code on one thread. A command takes one step to
/// arrive, and a PE does all that it can in each step.
class SimulatedJob {
 public:
  class Network final : public MappedLamella {
   public:
    Network(SimulatedJob& job, Pe my_pe) : job_(job), my_pe_(my_pe) {}

    bool send(Pe pe, std::uint64_t header, Bytes payload) override {
      destinations.push_back(pe);
      if (pe < job_.pes.size()) job_.pes[pe].network.in_flight.push(my_pe_, header, payload);
      return true;
    }
    bool poll(CommandSink& sink) override { return arrived.deliver(sink); }
    [[nodiscard]] bool may_have_work() const noexcept override { return !arrived.empty(); }
    Rest arm() override { return Rest::none; }
    void disarm() noexcept override {}

    CommandBuffer in_flight;
    CommandBuffer arrived;
    std::vector<Pe> destinations;  ///< Of every command.

   private:
    std::byte* address(Pe pe, const HeapPlace& place) override {
      return job_.pes[pe].heap->address(place);
    }

    SimulatedJob& job_;
    Pe my_pe_;
  };

  struct Member {
    Member(SimulatedJob& job, Pe pe, std::size_t size)
        : network(job, pe),
          teams(pe, size),
          channel(job.config, pe, size, teams, *heap, network, job.doorbell),
          executor({.stack_size = job.config.stack_size}),
          messenger(job.config, teams, executor, channel),
          rma(channel, teams.world()),
          collectives(messenger, teams.world(), job.config.barrier_dissemination_factor),
          worker(executor.start_without_threads(messenger)) {
      messenger.dispatcher().add_service(ServiceId::collectives, service);
    }
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member() { executor.stop(); }

    std::shared_ptr<Heap> heap =
        std::make_shared<Heap>(std::size_t{256} << 20, Heap::Growth::fixed);
    Network network;
    TeamTable teams;
    Channel channel;
    Executor executor;
    Messenger messenger;
    Rma rma;
    Collectives collectives;
    CollectiveService service;
    Worker& worker;
  };

  /// Only the first `present` exist; what is sent to the others is lost.
  SimulatedJob(std::size_t size, std::size_t present, const Environment& settings)
      : config(parse_config(settings)) {
    raise_descriptor_limit();
    for (Pe pe = 0; pe < present; ++pe) pes.emplace_back(*this, pe, size);
  }

  /// Has every PE call `begin`, which must not wait. Gives the steps until nothing is in flight.
  std::size_t run(const std::function<void(const Team&)>& begin) {
    for (Member& member : pes) {
      member.network.destinations.clear();
      take_turn(member, [&] { begin(Team(member.teams.world())); });
    }
    for (std::size_t steps = 0;; ++steps) {
      for (Member& member : pes) std::swap(member.network.in_flight, member.network.arrived);
      bool any = false;
      for (Member& member : pes) {
        if (!member.network.may_have_work()) continue;
        any = true;
        take_turn(member, [&] {
          while (member.worker.poll()) {
          }
        });
      }
      if (!any) return steps;
    }
  }

  const Config config;
  const Doorbell doorbell;
  std::deque<Member> pes;

 private:
  static void take_turn(Member& member, FunctionRef<void()> work) {
    member.worker.attach();
    work();
    member.messenger.flush(member.worker);
    member.worker.detach();
  }
};

}  // namespace lamellar::detail
