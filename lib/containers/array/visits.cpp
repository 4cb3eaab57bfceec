#include <cstdint>
#include <memory>

#include <lamellar/detail/containers/guarded_visit.hpp>

#include "lib/containers/array/array_lock.hpp"

namespace lamellar::detail {
namespace {

struct QueuedVisits {
  QueuedVisits(Delivery& delivery, std::function<void()> visits)
      : unfinished(delivery), visits(std::move(visits)) {}

  const DeferredMessage unfinished;
  const std::function<void()> visits;
};

void run_queued_visits(std::uintptr_t address) {
  reinterpret_cast<const QueuedVisits*>(address)->visits();  // NOLINT(*-no-int-to-ptr)
}

}  // namespace

bool admit_visits(ArrayPart& part, NoSuspendScope& scope) {
  if (part.kind == ArrayKind::global_lock) return false;
  scope.hold(part.lock.whole());
  // The program releases it, and may have been compiled without checks.
  if constexpr (has_checks) held_locks::remove(&part.lock.whole());
  return admits_operation(part, Access::write);
}

// The lock comes to a task, which sends this PE a message, so that the visitors run on the threads
// and under the flow control of any others.
void queue_visits(Delivery& delivery, ArrayPart& part, std::size_t bytes,
                  std::function<void()> visits) {
  under_lock(
      part, {scope_of(part.kind), Access::operate, Priority::in_turn, delivery.source, bytes},
      [&part, queued = std::make_shared<QueuedVisits>(delivery, std::move(visits))] {
        const Team team(part.team_state());
        const auto address = reinterpret_cast<std::uintptr_t>(queued.get());
        return transform(team.exec_am_pe(team.my_pe(), run_queued_visits, address), [queued] {});
      })
      .detach();
}

void throw_element_in_visitor() {
  throw Error(
      "an array's visitor and an operator that combines a map's updates run under a lock, and so "
      "cannot use an AtomicElement; use the array's post or post_visit");
}

}  // namespace lamellar::detail
