// Runs the protocols on the simulator, each seed in a process of its own.
// usage: simulate FIRST_SEED [COUNT]     LAMELLAR_* variables override what the seeds choose
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>

#include <fmt/format.h>

#include "tests/simulator/job.hpp"
#include "tests/simulator/protocols.hpp"

using namespace lamellar;
using namespace lamellar::detail;
using namespace std::chrono_literals;

namespace {

const SimulatedNetwork* running_network = nullptr;

void run_seed(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto any_of = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  Environment settings = read_environment();
  settings.insert({
      {"CMD_QUEUE",
       any_of({"geteager", "get", "getslots", "batched", "put", "putslots", "puteager"})},
      {"BATCHER", any_of({"simple", "direct", "team_am"})},
      {"ROUTING", any_of({"direct", "grid"})},
      {"BUFFER_BUDGET", any_of({"256K", "1M", "64M"})},
      {"BARRIER_DISSEMINATION_FACTOR", any_of({"1", "2", "3"})},
  });
  const std::size_t size = any_of({2, 3, 4, 5, 7, 12});
  SimulatedJob job(HostLayout::in_blocks(size, any_of({1, 2, 3, 4, 12})), size, settings,
                   {.seed = seed,
                    .most_extra_delay = any_of({5us, 100us, 2000us}),
                    .refusal_percent = any_of({0U, 5U, 40U}),
                    .maps = any_of({false, true})});
  running_network = &job.network;
  job.run([=](const Team& world) { simulation::exercise_protocols(world, seed); });
  fmt::print("seed {}: {} PEs, {} events, digest {:016x}\n", seed, size, job.network.events(),
             job.network.digest());
  running_network = nullptr;
}

bool passes(std::uint64_t seed) {
  std::fflush(stdout);
  const pid_t child = checked(fork(), "fork");
  if (child == 0) {
    alarm(300);
    run_seed(seed);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): its threads have ended
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace

// The linker's --wrap gives the library's code these two. No other thread could run after a yield.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" Clock::rep __wrap__ZNSt6chrono3_V212steady_clock3nowEv() {
  return running_network != nullptr ? running_network->now.count() : 0;
}
extern "C" int __wrap_sched_yield() { return 0; }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    fmt::print(stderr, "usage: {} FIRST_SEED [COUNT]\n", argv[0]);
    return 2;
  }
  // The threads take turns, which is much quicker on one CPU.
  cpu_set_t one_cpu{};
  CPU_SET(sched_getcpu(), &one_cpu);
  sched_setaffinity(0, sizeof one_cpu, &one_cpu);

  const std::uint64_t first = std::stoull(argv[1]);
  const std::uint64_t count = argc == 3 ? std::stoull(argv[2]) : 1;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    if (passes(seed)) continue;
    fmt::print(stderr, "seed {} failed; to replay it, run: {} {}\n", seed, argv[0], seed);
    return 1;
  }
}
