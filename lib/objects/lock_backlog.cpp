#include "lib/objects/lock_backlog.hpp"

#include <utility>

namespace lamellar::detail {
namespace {

/// What an operation takes besides its data: its future, its task and its place in the queues.
constexpr std::size_t entry_overhead = 640;

}  // namespace

// Whatever other objects hold, as their guards may wait for an operation on this one.
std::size_t LockBacklog::bytes_always_allowed() const noexcept {
  return object_.registry().messenger().channel().budget().locked / 64;
}

LockBacklog::Entry::Entry(Object& object, Priority priority, std::size_t bytes, Pe source)
    : backlog_(of(object)), priority_(priority), bytes_(bytes + entry_overhead) {
  Registry& registry = object.registry();
  const bool is_over =
      (registry.queued_for_locks() += bytes_) > registry.messenger().channel().budget().locked;
  ScopedLock lock(backlog_.guard_);
  Queue& queue = backlog_.queue(priority);
  queue.bytes += bytes_;
  if (!is_over || queue.bytes <= backlog_.bytes_always_allowed() ||
      !queue.paused_sources.insert(source).second)
    return;
  lock.unlock();
  backlog_.tell(source, priority, 1);
}

LockBacklog::Entry::~Entry() {
  backlog_.object_.registry().queued_for_locks() -= bytes_;
  ScopedLock lock(backlog_.guard_);
  Queue& queue = backlog_.queue(priority_);
  queue.bytes -= bytes_;
  if (queue.paused_sources.empty() || queue.bytes > backlog_.bytes_always_allowed() / 2) return;
  const std::set<Pe> sources = std::exchange(queue.paused_sources, {});
  lock.unlock();
  for (const Pe source : sources) backlog_.tell(source, priority_, -1);
}

void LockBacklog::tell(Pe source, Priority priority, int pauses) {
  Registry& registry = object_.registry();
  if (source == registry.world().my_rank) return add_pauses(source, priority, pauses);
  registry.notify(source, Registry::Sent::asked, object_, Id::backlog, [&](Writer& out) {
    // The source may have dropped its handles, and must hear of both the pause and its end.
    out.pin(object_);
    encode(out, std::pair(priority, pauses));
  });
}

void LockBacklog::on_control_message(Pe source, Reader& in) {
  const auto [priority, pauses] = decode<std::pair<Priority, int>>(in);
  add_pauses(source, priority, pauses);
}

void LockBacklog::add_pauses(Pe owner, Priority priority, int pauses) {
  ScopedLock lock(guard_);
  auto& by_owner = queue(priority).pauses;
  if (!by_owner.contains(owner)) ++object_.lock_conditions;
  by_owner[owner] += pauses;
  if (by_owner[owner] == 0) {
    by_owner.erase(owner);
    --object_.lock_conditions;
  }
  if (pauses >= 0) return;
  const WaitQueue woken = std::exchange(waiters_, {});
  lock.unlock();
  wake_all(woken);
}

bool LockBacklog::is_paused(Pe owner, Priority priority) {
  const auto found = queue(priority).pauses.find(owner);
  return found != queue(priority).pauses.end() && found->second > 0;
}

void LockBacklog::wait_for_room(Pe owner, Priority priority) {
  // Relaxed is enough, as a pause that is seen late only lets a few more operations through.
  if (object_.lock_conditions.load(std::memory_order_relaxed) == 0) return;
  const auto is_full = [&] {
    const ScopedLock lock(guard_);
    return is_paused(owner, priority);
  };
  if (!is_full()) return;
  static constexpr const char* call = "an operation on a locked array";
  object_.registry().messenger().wait_for_room(this, call, is_full,
                                               [=, this, keeps = hold(&object_)] {
                                                 const WaitSite site(call);
                                                 ScopedLock lock(guard_);
                                                 while (is_paused(owner, priority)) {
                                                   Waiter waiter;
                                                   waiters_.push_back(waiter);
                                                   lock.unlock();
                                                   waiter.wait();
                                                   lock.lock();
                                                 }
                                               });
}

}  // namespace lamellar::detail
