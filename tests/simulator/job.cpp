#include "tests/simulator/job.hpp"

#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include <lamellar/task.hpp>

#include "lib/objects/team_split.hpp"
#include "lib/objects/window.hpp"
#include "lib/runtime/transport.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;
using Time = SimulatedNetwork::Time;

/// Lets one PE's thread run at a time: always the one that is furthest behind in simulated time.
class Turns {
 public:
  explicit Turns(SimulatedNetwork& network) : network_(network), pes_(network.endpoints.size()) {
    for (Turn& turn : pes_) sem_init(&turn.begins, 0, 0);
  }

  void await(Pe pe) {
    while (sem_wait(&pes_[pe].begins) != 0) {
    }
  }

  void pause(Pe pe, bool would_sleep) {
    if (!would_sleep && network_.random() % 4 != 0) return;
    watch_for_hang();
    // Now and then a PE is away for long, as if it computed or had been preempted.
    const bool is_away = network_.random() % 256 == 0;
    const Time longest = is_away ? 300us : 2us;
    pes_[pe].due = network_.now + (would_sleep ? nap() : Time(network_.random() % longest.count()));
    pes_[pe].sleeps = would_sleep;
    pass_on();
    await(pe);
  }

  void end(Pe pe) {
    pes_[pe].due = Time::max();
    pes_[pe].sleeps = false;
    pass_on();
  }

  void pass_on() {
    Time earliest = Time::max();
    Turn* next = nullptr;
    for (Pe pe = 0; pe < pes_.size(); ++pe) {
      Turn& turn = pes_[pe];
      const Time due =
          turn.sleeps ? std::min(turn.due, network_.endpoints[pe].next_arrival()) : turn.due;
      if (due >= earliest) continue;
      earliest = due;
      next = &turn;
    }
    if (next == nullptr) return;
    network_.now = std::max(network_.now, earliest);
    sem_post(&next->begins);
  }

 private:
  struct Turn {
    sem_t begins{};
    Time due{};
    bool sleeps = false;
  };

  /// A sleeper's deadline is not known here, so it looks again, the more rarely the quieter it is.
  [[nodiscard]] Time nap() {
    return std::max<Time>(1us * (network_.random() % 500), (network_.now - last_event_) / 4);
  }

  void watch_for_hang() {
    if (std::exchange(events_, network_.events()) != network_.events()) last_event_ = network_.now;
    if (network_.now - last_event_ > 60s) fail("deadlock: nothing was sent for a simulated minute");
    if (++turns_ > 20'000'000) fail("livelock: the job goes on and on");
  }

  SimulatedNetwork& network_;
  std::vector<Turn> pes_;
  std::uint64_t turns_ = 0;
  std::uint64_t events_ = 0;
  Time last_event_{};
};

/// The choices that a Runtime would make.
Config configure(const Environment& settings, const HostLayout& layout) {
  Config config = parse_config(settings);
  config.threads = config.batch_op_threads = 1;
  choose_routing(config, layout.num_pes(), config.buffer_budget);
  return config;
}

const Routes* routes_from(SimulatedJob& job, Pe pe) {
  if (job.config.routing != "grid") return nullptr;
  return &job.routes.try_emplace(job.grid.row_of(pe).size(), job.grid, pe).first->second;
}

void take_step(SimulatedJob::Member& member, FunctionRef<void()> work) {
  member.worker.attach();
  work();
  // As a worker that waits: it flushes only once it has nothing else to do.
  Worker& worker = member.worker;
  while (worker.resume_ready() || worker.poll() || worker.start_task(Worker::Tasks::any)) {
  }
  member.messenger.flush(worker);
  member.worker.detach();
}

}  // namespace

SimulatedJob::Member::Member(SimulatedJob& job, Pe pe)
    : teams(pe, job.layout),
      channel(job.config, pe, job.grid, teams, *job.heap, job.network.endpoints[pe], job.doorbell),
      executor({.stack_size = job.config.stack_size, .oversubscribed = true}),
      messenger(job.config, teams, executor, channel, routes_from(job, pe)),
      rma(channel, teams.world()),
      collectives(messenger, teams.world(), job.config.barrier_dissemination_factor),
      registry(std::make_shared<Registry>(messenger, job.heap)),
      worker(executor.start_without_threads(messenger)) {
  messenger.dispatcher().add_service(ServiceId::collectives, service);
  registry->set_proxy_maker(ObjectScope::team, make_team_proxy);
  registry->set_proxy_maker(ObjectScope::one_sided, make_window_proxy);
}

SimulatedJob::Member::~Member() {
  executor.stop();
  registry->close();
}

SimulatedJob::SimulatedJob(HostLayout hosts, std::size_t present, const Environment& settings,
                           const SimulatedNetwork::Conditions& conditions)
    : layout(std::move(hosts)),
      grid(layout),
      config(configure(settings, layout)),
      heap(std::make_shared<Heap>(config.heap_size, Heap::Growth::dynamic)),
      network(present, conditions) {
  for (Pe pe = 0; pe < present; ++pe) pes.push_back(std::make_unique<Member>(*this, pe));
}

std::size_t SimulatedJob::run_in_steps(const Main& begin) {
  for (SimulatedNetwork::Endpoint& endpoint : network.endpoints) endpoint.destinations.clear();
  for (const auto& member : pes) take_step(*member, [&] { begin(Team(member->teams.world())); });
  std::size_t steps = 0;
  for (; !network.is_empty(); ++steps) {
    network.now += SimulatedNetwork::step;
    for (const auto& member : pes) {
      if (member->channel.may_have_work()) take_step(*member, [] {});
    }
  }
  return steps;
}

void SimulatedJob::run(const Main& main) {
  Turns turns(network);
  network.on_pause = [&](Pe pe, bool would_sleep) { turns.pause(pe, would_sleep); };
  std::atomic<std::size_t> running = pes.size();
  const auto run_pe = [&](Pe pe) {
    turns.await(pe);
    Member& member = *pes[pe];
    member.worker.attach();
    const Team team(member.teams.world());
    main(team);
    team.quiesce();
    while (!member.channel.drain()) sleep_for(50us);
    for (--running; running != 0;) sleep_for(50us);
    member.worker.detach();
  };
  {
    std::vector<std::jthread> threads;
    for (Pe pe = 0; pe < pes.size(); ++pe) {
      threads.emplace_back([&, pe] {
        or_fail([&] { run_pe(pe); });
        turns.end(pe);
      });
    }
    turns.pass_on();
  }
  network.on_pause = nullptr;
}

}  // namespace lamellar::detail
