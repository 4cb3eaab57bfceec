#include "lib/collectives/quiescence.hpp"

#include <array>
#include <initializer_list>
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

}  // namespace

void wait_all(Group& group) {
  require_outside_tasks("wait_all");
  settle(*group.messenger, {&group.messages, &group.messenger->activity().tasks});
}

// One even wave proves nothing, since PEs are counted at different moments. But if all that had
// started by one wave had finished by the wave before, the job was idle between the two.
void quiesce(Group& group, Call call) {
  require_outside_tasks("quiesce");
  Messenger& messenger = *group.messenger;
  const Activity& activity = messenger.activity();
  std::optional<std::uint64_t> finished_before;
  for (;;) {
    // Notices and runs are brief, or have a message waiting for them, so more waves will do.
    const std::uint64_t others_finished =
        activity.notices.finished + messenger.count_runs(&Tally::finished);
    const std::uint64_t local =
        settle(messenger, {&group.messages, &activity.tasks, &activity.upkeep});
    const std::uint64_t others_started =
        activity.notices.started + messenger.count_runs(&Tally::started);
    const std::array own{local + others_started, local + others_finished};
    const auto [started, finished] =
        start_all_reduce(group, own, op::sum, call, Waiting::at_once).get();
    if (started == finished_before) return;
    finished_before = finished;
  }
}

}  // namespace lamellar::detail
