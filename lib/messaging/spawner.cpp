#include "lib/messaging/spawner.hpp"

#include <algorithm>
#include <optional>

#include <lamellar/task.hpp>

#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

std::size_t own_queue_length(Executor& executor) {
  const Worker* const worker = Worker::current();
  return worker != nullptr ? executor.tasks().size(worker->index())
                           : executor.tasks().size_from_outside();
}

/// Says how long a spawner waits: until half of its queue has gone. The tasks may all be waiting
/// for something that it has yet to do. So if none finishes for a while, it is allowed a longer
/// queue and goes on.
class QueueWatch {
 public:
  QueueWatch(Messenger& messenger, std::size_t usual_length)
      : messenger_(messenger), usual_length_(usual_length) {}

  bool must_wait() {
    std::uint32_t& extra = current_scopes.extra_queues;
    if (own_queue_length(messenger_.executor()) <= usual_length_ * extra + usual_length_ / 2)
      return false;
    const std::uint64_t finished = sum_of(messenger_.activity().tasks, &WorkCounter::finished);
    if (std::exchange(finished_, finished) != finished) progress_ = Clock::now();
    // Those that wait for a lock take no more stacks meanwhile, so there is less hurry.
    const Worker* const worker = Worker::current();
    const bool behind_lock = worker != nullptr && worker->has_many_contending_tasks();
    if (Clock::now() - progress_ < (behind_lock ? 1s : 100ms)) return true;
    extra = behind_lock ? extra + 1 : 2 * extra + 1;
    return false;
  }

 private:
  Messenger& messenger_;
  std::size_t usual_length_;
  std::optional<std::uint64_t> finished_;
  Deadline progress_;
};

}  // namespace

TeamState& current_world() {
  return static_cast<Spawner&>(TaskHost::current()).messenger().teams().world();
}

void Spawner::begin_task(Task& task) {
  messenger_.activity().start_task();
  messenger_.executor().spawn(task);
}

void Spawner::begin_urgent_task(Task& task) {
  messenger_.activity().start_task();
  messenger_.executor().spawn_urgent(task);
}

void Spawner::end_task() noexcept { messenger_.activity().finish_task(); }

void Spawner::wait_for_queued_tasks(std::size_t task_size) {
  Executor& executor = messenger_.executor();
  constexpr std::size_t overhead = 64;  // in the allocator and the queue
  const std::size_t usual_length = std::max<std::size_t>(
      messenger_.channel().budget().tasks / executor.options().workers / (task_size + overhead), 2);
  const std::size_t length = own_queue_length(executor);
  if (length < usual_length) current_scopes.extra_queues = 0;
  if (length > usual_length * (current_scopes.extra_queues + std::size_t{1})) {
    QueueWatch in_loop(messenger_, usual_length);
    messenger_.wait_for_room(
        &executor, "a spawn", [&in_loop] { return in_loop.must_wait(); },
        [watch = in_loop]() mutable {
          while (watch.must_wait()) sleep_for(100us);
        });
  }
}

}  // namespace lamellar::detail
