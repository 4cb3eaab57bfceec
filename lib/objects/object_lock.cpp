#include <deque>
#include <list>
#include <mutex>

#include <lamellar/detail/hold.hpp>
#include <lamellar/error.hpp>
#include <lamellar/sync.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/objects/registry.hpp"

namespace lamellar::detail {
namespace {

/// A task, a handler, or a thread outside both.
struct TaskId {
  static TaskId current() {
    static thread_local const char thread = 0;
    const Worker* worker = Worker::current();
    const Fiber* fiber = worker != nullptr ? worker->fiber() : nullptr;
    return fiber != nullptr ? TaskId{fiber, fiber->tasks_run()} : TaskId{&thread, 0};
  }
  bool operator==(const TaskId&) const = default;

  const void* stack = nullptr;
  std::size_t turn = 0;
};

}  // namespace

/// One taking of a lock, which a task's nested reads share.
struct Holding {
  TaskId task;  ///< None once a guard has been moved, perhaps to another task.
  LockScope scope;
  Access access;
  std::size_t guards = 1;
  std::list<Holding>::iterator place{};
};

namespace {

/// The team's lock is a first-in first-out queue at its root, so no writer starves. It is served by
/// notices, and so needs no task there.
class ObjectLock final : public Facet {
 public:
  explicit ObjectLock(Object& object) : object_(object) {}

  static ObjectLock& of(Object& object) {
    return static_cast<ObjectLock&>(*object.facet(Id::lock));
  }

  Holding& take(LockScope scope, Access access) {
    const TaskId task = TaskId::current();
    std::unique_lock lock(guard_);
    for (Holding& held : holdings_) {
      if (held.task != task) continue;
      if (access != Access::read || held.access != Access::read) {
        throw Error("this task holds a guard of the object already, and would wait for itself");
      }
      ++held.guards;
      return held;
    }
    lock.unlock();
    if (scope == LockScope::team) {
      take_team_lock(access);
    } else if (access == Access::read) {
      own_.lock_shared();
    } else {
      own_.lock();
    }
    lock.lock();
    Holding& held = holdings_.emplace_front(Holding{task, scope, access});
    held.place = holdings_.begin();
    return held;
  }

  void disown(Holding& held) {
    const std::lock_guard lock(guard_);
    held.task = {};
  }

  void give_up(Holding& held) {
    const LockScope scope = held.scope;
    {
      const std::lock_guard lock(guard_);
      if (--held.guards != 0) return;
      holdings_.erase(held.place);
    }
    if (scope == LockScope::pe) return own_.unlock();
    if (!object_.registry().closed()) send(root(), Registry::Sent::told, {Verb::release, {}, 0});
  }

  void on_notice(Pe source, Reader& in) override {
    const auto notice = decode<Notice>(in);
    // NOLINTNEXTLINE(*-no-int-to-ptr)
    if (notice.verb == Verb::grant) return reinterpret_cast<Waiter*>(notice.waiter)->wake();
    const std::lock_guard lock(guard_);
    if (notice.verb == Verb::release) {
      --holders_;
    } else {
      queue_.emplace_back(source, notice);
    }
    for (; !queue_.empty(); queue_.pop_front()) {
      const auto& [pe, next] = queue_.front();
      if (holders_ != 0 && (exclusive_ || next.access != Access::read)) break;
      exclusive_ = next.access != Access::read;
      holders_ += next.access == Access::collective_write ? object_.group().size : 1;
      send(pe, Registry::Sent::asked, {Verb::grant, {}, next.waiter});
    }
  }

 private:
  enum class Verb : std::uint8_t { request, grant, release };

  struct Notice {
    Verb verb;
    Access access;
    std::uintptr_t waiter;
  };

  [[nodiscard]] Pe root() const { return object_.group().world_pes.front(); }

  void send(Pe pe, Registry::Sent sent, Notice notice) {
    object_.registry().notify(pe, sent, object_, Id::lock,
                              [&](Writer& out) { encode(out, notice); });
  }

  void take_team_lock(Access access) {
    Group& group = object_.group();
    const bool together = access == Access::collective_write;
    // Until all have come, a member may still need the lock for what it does first.
    if (together) barrier(group, {.call = Call::collective_write});
    if (!together || group.my_rank == 0) {
      Waiter waiter;
      send(root(), Registry::Sent::asked,
           {Verb::request, access, reinterpret_cast<std::uintptr_t>(&waiter)});
      waiter.wait();
    }
    if (together) barrier(group, {.call = Call::collective_write});
  }

  Object& object_;
  SharedMutex own_;

  SpinLock guard_;
  std::list<Holding> holdings_;
  // At the root.
  std::deque<std::pair<Pe, Notice>> queue_;
  std::size_t holders_ = 0;
  bool exclusive_ = false;
};

}  // namespace

void add_lock(Object& object) {
  std::unique_ptr<Facet>& lock = object.facet(Facet::Id::lock);
  if (!lock) lock = std::make_unique<ObjectLock>(object);
}

Hold::Hold(const Handle& handle, LockScope scope, Access access)
    : handle_(handle), holding_(&ObjectLock::of(part_of<Object>(handle)).take(scope, access)) {}

Hold::Hold(Hold&& other) noexcept
    : handle_(std::move(other.handle_)), holding_(std::exchange(other.holding_, nullptr)) {
  if (holding_ != nullptr) ObjectLock::of(*object_of(handle_)).disown(*holding_);
}

void Hold::release() noexcept {
  if (Holding* held = std::exchange(holding_, nullptr))
    ObjectLock::of(*object_of(handle_)).give_up(*held);
  handle_ = {};
}

}  // namespace lamellar::detail
