#include "lib/collectives/quiescence.hpp"

#include <array>
#include <initializer_list>
#include <limits>
#include <optional>

#include <fmt/format.h>

#include <lamellar/detail/elementwise.hpp>
#include <lamellar/error.hpp>

#include "lib/collectives/signature.hpp"
#include "lib/messaging/messenger.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

Tallies one(const Tally& tally) { return {&tally, 1}; }

/// Waits for a moment at which the tallies are even and nothing is buffered, and gives their sum.
/// Whatever had finished by then had published its messages, so the flush counts them.
std::uint64_t settle(Messenger& messenger, std::initializer_list<Tallies> tallies) {
  for (;;) {
    std::uint64_t finished = 0;
    std::uint64_t started = 0;
    for (const Tallies each : tallies) finished += sum_of(each, &Tally::finished);
    messenger.flush_all();
    for (const Tallies each : tallies) started += sum_of(each, &Tally::started);
    if (started == finished) return started;
    for (const Tallies each : tallies) messenger.activity().wait_until_even(each);
  }
}

// One even wave proves nothing, since PEs are counted at different moments. But if all that had
// started by one wave had finished by the wave before, the job was idle between the two.
void run_waves(Group& group, Call call, std::initializer_list<Tallies> local_work,
               std::uint64_t most_waves) {
  Messenger& messenger = *group.messenger;
  const Tally& notices = messenger.activity().notices;
  std::optional<std::uint64_t> finished_before;
  for (std::uint64_t wave = 0; wave < most_waves; ++wave) {
    // Notices and runs are brief, or have a message waiting for them, so more waves will do.
    // Their sums are even only over the whole job.
    const auto others = [&](std::atomic<std::uint64_t> Tally::* side) {
      return group.whole == nullptr ? notices.*side + messenger.count_runs(side) : 0;
    };
    const std::uint64_t others_finished = others(&Tally::finished);
    const std::uint64_t local = settle(messenger, local_work);
    const std::array own{local + others(&Tally::started), local + others_finished};
    const auto [started, finished] = all_reduce_now(group, own, op::sum, call);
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
  Critical::check_wait();
}

void wait_all(Group& group) {
  require_outside_tasks("wait_all");
  Messenger& messenger = *group.messenger;
  if (messenger.activity().unsent_groups.use_count() > 1) {
    warn_once(Warning::unsent_group,
              "wait_all does not wait for a message group that has been filled but not sent; call "
              "its exec() (LAMELLAR_UNSPAWNED_TASK_WARNING=false hides this)");
  }
  settle(messenger, {one(messenger.groups().world().messages), messenger.activity().tasks});
}

void quiesce(Group& group, Call call) {
  require_outside_tasks(name_of(call));
  group.require_member();
  constexpr std::uint64_t no_limit = std::numeric_limits<std::uint64_t>::max();
  if (group.whole != nullptr) return run_waves(group, call, {one(group.messages)}, no_limit);
  const Activity& activity = group.messenger->activity();
  // While a user's thread calls this, `main` may be away for good with pins in its buffers.
  const Tallies pinning = Worker::current() != nullptr ? one(activity.pinning) : Tallies();
  run_waves(group, call, {one(group.messages), activity.tasks, one(activity.upkeep), pinning},
            no_limit);
}

void await_destructions(Group& group, Call call) {
  constexpr std::uint64_t most_waves = 64;
  run_waves(group, call, {one(group.messenger->activity().upkeep)}, most_waves);
}

}  // namespace lamellar::detail
