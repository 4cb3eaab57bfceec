#include "lib/collectives/quiescence.hpp"

#include <array>
#include <initializer_list>
#include <limits>
#include <optional>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/error.hpp>

#include "lib/collectives/signature.hpp"
#include "lib/messaging/messenger.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

WorkCounters one(const WorkCounter& counter) { return {&counter, 1}; }

/// Waits for a moment at which the counters are idle and nothing is buffered, and gives their sum.
/// Whatever had finished by then had published its messages, so the flush counts them.
std::uint64_t settle(Messenger& messenger, std::initializer_list<WorkCounters> counters) {
  for (;;) {
    std::uint64_t finished = 0;
    std::uint64_t started = 0;
    for (const WorkCounters each : counters) finished += sum_of(each, &WorkCounter::finished);
    messenger.flush_all();
    for (const WorkCounters each : counters) started += sum_of(each, &WorkCounter::started);
    if (started == finished) return started;
    for (const WorkCounters each : counters) messenger.activity().wait_until_idle(each);
  }
}

// One even wave proves nothing, since PEs are counted at different moments. But if all that had
// started by one wave had finished by the wave before, the job was idle between the two.
void run_waves(TeamState& team, Call call, std::initializer_list<WorkCounters> local_work,
               std::uint64_t most_waves) {
  auto& messenger = team.attribute<Messenger>();
  const WorkCounter& control_messages = messenger.activity().control_messages;
  std::optional<std::uint64_t> finished_before;
  for (std::uint64_t wave = 0; wave < most_waves; ++wave) {
    messenger.spinner().poll_next_time();  // a wave that served nothing would be wasted
    // Control messages and runs are brief, or have a message waiting for them, so more waves will
    // do. Their sums are even only over the whole job.
    const auto others = [&](std::atomic<std::uint64_t> WorkCounter::* side) {
      return team.whole == nullptr ? control_messages.*side + messenger.count_runs(side) : 0;
    };
    const std::uint64_t others_finished = others(&WorkCounter::finished);
    const std::uint64_t local = settle(messenger, local_work);
    const std::array own{local + others(&WorkCounter::started), local + others_finished};
    const auto [started, finished] = all_reduce_now(team, own, op::sum, call);
    if (started == finished_before) return;
    finished_before = finished;
  }
}

}  // namespace

void require_outside_tasks(std::string_view call) {
  if (const Worker* worker = Worker::current(); worker != nullptr && worker->fiber() != nullptr) {
    throw Error(
        fmt::format("{} was called from a task or handler, and would wait for that to end; wait "
                    "for futures there, or use a TaskGroup",
                    call));
  }
  NoSuspendScope::check_wait();
}

void wait_all(TeamState& team) {
  require_outside_tasks("wait_all");
  auto& messenger = team.attribute<Messenger>();
  if (messenger.activity().unsent_groups.use_count() > 1) {
    warn_once(Warning::unsent_group,
              "wait_all does not wait for a message group that has been filled but not sent; call "
              "its exec() (LAMELLAR_UNSPAWNED_TASK_WARNING=false hides this)");
  }
  settle(messenger, {one(messenger.teams().world().messages), messenger.activity().tasks});
}

void quiesce(TeamState& team, Call call) {
  require_outside_tasks(name_of(call));
  team.require_member();
  constexpr std::uint64_t no_limit = std::numeric_limits<std::uint64_t>::max();
  if (team.whole != nullptr) return run_waves(team, call, {one(team.messages)}, no_limit);
  const Activity& activity = team.attribute<Messenger>().activity();
  // While a user's thread calls this, `main` may be away for good with pins in its buffers.
  const WorkCounters pinning =
      Worker::current() != nullptr ? one(activity.pinning) : WorkCounters();
  run_waves(team, call, {one(team.messages), activity.tasks, one(activity.background), pinning},
            no_limit);
}

void await_destructions(TeamState& team, Call call) {
  constexpr std::uint64_t most_waves = 64;
  run_waves(team, call, {one(team.attribute<Messenger>().activity().background)}, most_waves);
}

}  // namespace lamellar::detail
