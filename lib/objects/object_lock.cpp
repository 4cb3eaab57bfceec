#include "lib/objects/object_lock.hpp"

#include <deque>
#include <list>

#include <lamellar/error.hpp>
#include <lamellar/sync.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/link/pending_ops.hpp"
#include "lib/objects/in_flight_op.hpp"

namespace lamellar::detail {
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

/// One taking of a lock, which a task's nested reads share.
struct HeldLock {
  TaskId task;  ///< None once a guard has been moved, perhaps to another task.
  LockScope scope;
  Access access;
  std::size_t guards = 1;
  std::list<HeldLock>::iterator place{};
};

namespace {

/// Waits for the lock's keeper to grant it.
class LockRequest : public PendingOp {
 public:
  /// It must not wait.
  virtual void on_grant() noexcept = 0;

 protected:
  LockRequest() : PendingOp(Kind::lock) {}
};

/// An operation that waits for the lock with no task.
class QueuedLockRequest : public LockRequest {
 public:
  QueuedLockRequest* next = nullptr;
  const QueuedOperation operation;

 protected:
  explicit QueuedLockRequest(const QueuedOperation& operation) : operation(operation) {}
};

/// A PE's guards first take a mutex among themselves, which is all there is to `LockScope::pe`.
/// The other scopes then join a first-in first-out queue, with operations and other PEs, so no
/// writer starves. The team's is at its root, and is served by control messages, which need no task
/// there. The mutex keeps the PE's tasks from handing the lock from thread to thread in that strict
/// order.
class ObjectLock final : public ObjectService {
 public:
  explicit ObjectLock(Object& object) : object_(object) {}

  static ObjectLock& of(Object& object) {
    return static_cast<ObjectLock&>(*object.service(Id::lock));
  }

  HeldLock& take(LockScope scope, Access access) {
    const TaskId task = TaskId::current();
    ScopedLock lock(guard_);
    for (HeldLock& held : held_) {
      if (held.task != task) continue;
      if (access != Access::read || held.access != Access::read) {
        throw Error("this task holds a guard of the object already, and would wait for itself");
      }
      ++held.guards;
      return held;
    }
    lock.unlock();
    if (scope != LockScope::pe) NoSuspendScope::check_wait();
    if (access == Access::read) own_.lock_shared();
    if (access == Access::write) own_.lock();
    if (scope != LockScope::pe) take_in_turn(scope, access);
    lock.lock();
    ++object_.lock_conditions;
    HeldLock& held = held_.emplace_front(HeldLock{task, scope, access});
    held.place = held_.begin();
    return held;
  }

  void disown(HeldLock& held) {
    const ScopedLock lock(guard_);
    held.task = {};
  }

  void give_up(HeldLock& held) {
    const LockScope scope = held.scope;
    const Access access = held.access;
    {
      const ScopedLock lock(guard_);
      if (--held.guards != 0) return;
      held_.erase(held.place);
      --object_.lock_conditions;
    }
    if (scope != LockScope::pe) release(scope);
    if (access != Access::collective_write) own_.unlock();
  }

  void lend(const HeldLock& held, FunctionRef<void()> work) {
    ScopedLock lock(guard_);
    const auto place = held_.insert(held_.end(), {TaskId::current(), held.scope, held.access});
    lock.unlock();
    const std::shared_ptr<void> until_done(nullptr, [&](void* /*none*/) {
      const ScopedLock again(guard_);
      held_.erase(place);
    });
    work();
  }

  std::optional<Access> own_access() {
    // Relaxed is enough, as the caller's own guards were counted before this call.
    if (object_.lock_conditions.load(std::memory_order_relaxed) == 0) return std::nullopt;
    const ScopedLock lock(guard_);
    const auto held = std::ranges::find(held_, TaskId::current(), &HeldLock::task);
    return held != held_.end() ? std::optional(held->access) : std::nullopt;
  }

  bool admits_operation(Access access) {
    const ScopedLock lock(guard_);
    return holders_ == 0 || held_as_ == Access::operate ||
           (held_as_ == Access::read && access == Access::read);
  }

  /// Only a few of a PE's operations ask the team's root at once, so that its queue stays short.
  void begin_operation(QueuedLockRequest& work) {
    if (is_rationed(work.operation)) {
      const ScopedLock lock(guard_);
      if (requests_out_ == most_requests_out) return not_requested_.push_back(work);
      ++requests_out_;
    }
    request(work);
  }

  void end_operation(const QueuedOperation& operation) {
    release(operation.scope);
    if (!is_rationed(operation)) return;
    ScopedLock lock(guard_);
    QueuedLockRequest* const next = not_requested_.pop_front();
    if (next == nullptr) --requests_out_;
    lock.unlock();
    if (next != nullptr) request(*next);
  }

  void on_control_message(Pe source, Reader& in) override {
    receive(source, decode<ControlMessage>(in));
  }

 private:
  enum class Verb : std::uint8_t { request, urge, grant, release };

  struct ControlMessage {
    Verb verb;
    Access access;
    OpToken requester;
  };

  static constexpr std::size_t most_requests_out = 64;

  static bool is_rationed(const QueuedOperation& operation) {
    return operation.scope == LockScope::team && operation.priority == Priority::in_turn;
  }

  void request(LockScope scope, Access access, Priority priority, LockRequest& requester) {
    send(keeper(scope),
         {priority == Priority::urgent ? Verb::urge : Verb::request, access, requester.token()});
  }

  void request(QueuedLockRequest& work) {
    request(work.operation.scope, work.operation.access, work.operation.priority, work);
  }

  void release(LockScope scope) {
    if (!object_.registry().closed()) send(keeper(scope), {Verb::release, {}, {}});
  }

  [[nodiscard]] Pe keeper(LockScope scope) const {
    const TeamState& team = object_.team_state();
    return team.world_pes[scope == LockScope::team ? 0 : team.my_rank];
  }

  void send(Pe pe, ControlMessage message) {
    if (pe == keeper(LockScope::pe_in_turn)) return receive(pe, message);
    const auto sent = message.verb == Verb::release ? Registry::Sent::told : Registry::Sent::asked;
    object_.registry().notify(pe, sent, object_, Id::lock,
                              [&](Writer& out) { encode(out, message); });
  }

  void receive(Pe source, ControlMessage message) {
    if (message.verb == Verb::grant)
      return AnsweredOp(message.requester).as<LockRequest>().on_grant();
    ScopedLock lock(guard_);
    if (message.verb == Verb::release) {
      LAMELLAR_ASSERT(holders_ != 0);
      --holders_;
    } else {
      queue_.emplace(message.verb == Verb::urge ? queue_.begin() : queue_.end(), source, message);
    }
    std::vector<std::pair<Pe, ControlMessage>> granted;
    for (; !queue_.empty(); queue_.pop_front()) {
      const Access access = queue_.front().second.access;
      const bool shares =
          access == held_as_ && (access == Access::read || access == Access::operate);
      if (holders_ != 0 && !shares) break;
      held_as_ = access;
      holders_ += access == Access::collective_write ? object_.team_state().size : 1;
      granted.push_back(queue_.front());
    }
    lock.unlock();
    for (const auto& [pe, request] : granted) send(pe, {Verb::grant, {}, request.requester});
  }

  void take_in_turn(LockScope scope, Access access) {
    struct Turn final : LockRequest {
      void on_grant() noexcept override { waiter.wake(); }

      Waiter waiter;
    } turn;
    TeamState& team = object_.team_state();
    const bool together = access == Access::collective_write;
    // Until all have come, a member may still need the lock for what it does first.
    if (together) barrier(team, {.call = Call::collective_write});
    if (!together || team.my_rank == 0) {
      const Contention contention(Contends::for_lock);
      request(scope, access, Priority::in_turn, turn);
      turn.waiter.wait();
    }
    if (together) barrier(team, {.call = Call::collective_write});
  }

  Object& object_;
  SharedMutex own_;

  SpinLock guard_{LockRank::object_service};
  std::list<HeldLock> held_ LAMELLAR_GUARDED_BY(guard_);
  std::size_t requests_out_ LAMELLAR_GUARDED_BY(guard_) = 0;
  IntrusiveQueue<QueuedLockRequest> not_requested_ LAMELLAR_GUARDED_BY(guard_);
  // Where the queue is kept.
  std::deque<std::pair<Pe, ControlMessage>> queue_ LAMELLAR_GUARDED_BY(guard_);
  std::size_t holders_ LAMELLAR_GUARDED_BY(guard_) = 0;
  Access held_as_ LAMELLAR_GUARDED_BY(guard_) = Access::read;
};

class LockedWork final : public ValueState<void>, public QueuedLockRequest, Task, Continuation {
 public:
  LockedWork(Object& object, const QueuedOperation& operation, std::function<Future<void>()> start)
      : QueuedLockRequest(operation),
        in_flight_(object, 0),
        object_(object),
        backlog_(std::in_place, object, operation.priority, operation.bytes, operation.source),
        start_(std::move(start)) {}

 private:
  void on_grant() noexcept override {
    retire();
    object_.registry().messenger().spawner().begin_urgent_task(*this);
  }

  void run() noexcept override {
    TaskHost& host = object_.registry().messenger().spawner();
    try {
      work_ = start_();
    } catch (...) {
      set_error(std::current_exception());
      work_ = ready_future<void>();
    }
    start_ = nullptr;
    state_of(work_).when_ready(*this);
    host.end_task();
  }

  void on_ready() noexcept override {
    try {
      work_.get();
    } catch (...) {
      set_error(std::current_exception());
    }
    backlog_.reset();
    ObjectLock::of(object_).end_operation(operation);
    in_flight_.end([this] { complete(); });
  }

  InFlightOp in_flight_;
  Object& object_;
  std::optional<LockBacklog::Entry> backlog_;
  std::function<Future<void>()> start_;
  Future<void> work_;
};

}  // namespace

void add_lock(Object& object) {
  std::unique_ptr<ObjectService>& lock = object.service(ObjectService::Id::lock);
  if (lock) return;
  lock = std::make_unique<ObjectLock>(object);
  object.service(ObjectService::Id::backlog) = std::make_unique<LockBacklog>(object);
}

ObjectLockGuard::ObjectLockGuard(const Handle& handle, LockScope scope, Access access)
    : handle_(handle), held_(&ObjectLock::of(part_of<Object>(handle)).take(scope, access)) {}

ObjectLockGuard::ObjectLockGuard(ObjectLockGuard&& other) noexcept
    : handle_(std::move(other.handle_)), held_(std::exchange(other.held_, nullptr)) {
  if (held_ != nullptr) ObjectLock::of(part_of<Object>(handle_)).disown(*held_);
}

std::optional<Access> own_access(Object& object) { return ObjectLock::of(object).own_access(); }

bool admits_operation(Object& object, Access access) {
  return ObjectLock::of(object).admits_operation(access);
}

Future<void> under_lock(Object& object, const QueuedOperation& operation,
                        std::function<Future<void>()> start) {
  auto* work = new LockedWork(object, operation, std::move(start));
  ObjectLock::of(object).begin_operation(*work);
  return Future<void>(work);
}

void ObjectLockGuard::lend(FunctionRef<void()> work) const {
  ObjectLock::of(part_of<Object>(handle_)).lend(*held_, work);
}

void ObjectLockGuard::release() noexcept {
  if (HeldLock* held = std::exchange(held_, nullptr))
    ObjectLock::of(part_of<Object>(handle_)).give_up(*held);
  handle_ = {};
}

}  // namespace lamellar::detail
