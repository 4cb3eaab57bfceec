#include "lib/collectives/quiescence.hpp"

#include <array>
#include <initializer_list>
#include <limits>
#include <optional>

#include <fmt/core.h>

#include <lamellar/error.hpp>

#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {
namespace {

void require_outside_tasks(const char* call) {
  const Worker* worker = Worker::current();
  if (worker == nullptr || worker->fiber() == nullptr) return;
  throw Error(
      fmt::format("{} was called from a task or handler, and would wait for that to end; wait for "
                  "futures there",
                  call));
}

/// Waits for a moment at which the tallies are even and nothing is buffered, and gives their sum.
/// Whatever had finished by then had published its messages, so the flush counts them.
std::uint64_t settle(Messenger& messenger, std::initializer_list<const Tally*> tallies) {
  for (;;) {
    std::uint64_t finished = 0;
    std::uint64_t started = 0;
    for (const Tally* tally : tallies) finished += tally->finished;
    messenger.flush_all();
    for (const Tally* tally : tallies) started += tally->started;
    if (started == finished) return started;
    for (const Tally* tally : tallies) messenger.activity().wait_until_even(*tally);
  }
}

// One even wave proves nothing, since PEs are counted at different moments. But if all that had
// started by one wave had finished by the wave before, the job was idle between the two.
void run_waves(Group& group, Call call, std::initializer_list<const Tally*> local_work,
               std::uint64_t most_waves) {
  Messenger& messenger = *group.messenger;
  const Tally& notices = messenger.activity().notices;
  std::optional<std::uint64_t> finished_before;
  for (std::uint64_t wave = 0; wave < most_waves; ++wave) {
    // Notices and runs are brief, or have a message waiting for them, so more waves will do.
    const std::uint64_t others_finished = notices.finished + messenger.count_runs(&Tally::finished);
    const std::uint64_t local = settle(messenger, local_work);
    const std::uint64_t others_started = notices.started + messenger.count_runs(&Tally::started);
    const std::array own{local + others_started, local + others_finished};
    const auto [started, finished] =
        start_all_reduce(group, own, op::sum, call, Waiting::at_once).get();
    if (started == finished_before) return;
    finished_before = finished;
  }
}

}  // namespace

void wait_all(Group& group) {
  require_outside_tasks("wait_all");
  settle(*group.messenger, {&group.messages, &group.messenger->activity().tasks});
}

void quiesce(Group& group, Call call) {
  require_outside_tasks("quiesce");
  const Activity& activity = group.messenger->activity();
  // While a user's thread calls this, `main` may be away for good with pins in its buffers.
  const Tally nothing;
  const Tally& pinning = Worker::current() != nullptr ? activity.pinning : nothing;
  run_waves(group, call, {&group.messages, &activity.tasks, &activity.upkeep, &pinning},
            std::numeric_limits<std::uint64_t>::max());
}

void await_destructions(Group& group, Call call) {
  constexpr std::uint64_t most_waves = 64;
  run_waves(group, call, {&group.messenger->activity().upkeep}, most_waves);
}

}  // namespace lamellar::detail
