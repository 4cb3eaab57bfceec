#include "lib/objects/object_lock.hpp"

#include <deque>
#include <list>
#include <mutex>

#include <lamellar/error.hpp>
#include <lamellar/sync.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/objects/errand.hpp"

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
struct Holding {
  TaskId task;  ///< None once a guard has been moved, perhaps to another task.
  LockScope scope;
  Access access;
  std::size_t guards = 1;
  std::list<Holding>::iterator place{};
};

namespace {

class Grantee {
 public:
  /// It must not wait.
  virtual void on_grant() noexcept = 0;

 protected:
  ~Grantee() = default;
};

/// Except for `LockScope::pe`, the lock is a first-in first-out queue, so no writer starves. The
/// team's is at its root, and is served by notices, which need no task there.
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
    if (scope != LockScope::pe) {
      take_in_turn(scope, access);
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
    release(scope);
  }

  void lend(const Holding& held, FunctionRef<void()> work) {
    std::unique_lock lock(guard_);
    const auto place =
        holdings_.insert(holdings_.end(), {TaskId::current(), held.scope, held.access});
    lock.unlock();
    const std::shared_ptr<void> until_done(nullptr, [&](void* /*none*/) {
      const std::lock_guard again(guard_);
      holdings_.erase(place);
    });
    work();
  }

  std::optional<Access> own_access() {
    const std::lock_guard lock(guard_);
    const auto held = std::ranges::find(holdings_, TaskId::current(), &Holding::task);
    return held != holdings_.end() ? std::optional(held->access) : std::nullopt;
  }

  bool admits_operation(Access access) {
    const std::lock_guard lock(guard_);
    return holders_ == 0 || held_as_ == Access::operate ||
           (held_as_ == Access::read && access == Access::read);
  }

  void request(LockScope scope, Access access, bool urgent, Grantee& grantee) {
    send(keeper(scope),
         {urgent ? Verb::urge : Verb::request, access, reinterpret_cast<std::uintptr_t>(&grantee)});
  }

  void release(LockScope scope) {
    if (!object_.registry().closed()) send(keeper(scope), {Verb::release, {}, 0});
  }

  void on_notice(Pe source, Reader& in) override { receive(source, decode<Notice>(in)); }

 private:
  enum class Verb : std::uint8_t { request, urge, grant, release };

  struct Notice {
    Verb verb;
    Access access;
    std::uintptr_t grantee;
  };

  [[nodiscard]] Pe keeper(LockScope scope) const {
    const Group& group = object_.group();
    return group.world_pes[scope == LockScope::team ? 0 : group.my_rank];
  }

  void send(Pe pe, Notice notice) {
    if (pe == keeper(LockScope::pe_in_turn)) return receive(pe, notice);
    const auto sent = notice.verb == Verb::release ? Registry::Sent::told : Registry::Sent::asked;
    object_.registry().notify(pe, sent, object_, Id::lock,
                              [&](Writer& out) { encode(out, notice); });
  }

  void receive(Pe source, Notice notice) {
    // NOLINTNEXTLINE(*-no-int-to-ptr)
    if (notice.verb == Verb::grant) return reinterpret_cast<Grantee*>(notice.grantee)->on_grant();
    std::unique_lock lock(guard_);
    if (notice.verb == Verb::release) {
      --holders_;
    } else {
      queue_.emplace(notice.verb == Verb::urge ? queue_.begin() : queue_.end(), source, notice);
    }
    std::vector<std::pair<Pe, Notice>> granted;
    for (; !queue_.empty(); queue_.pop_front()) {
      const Access access = queue_.front().second.access;
      const bool shares =
          access == held_as_ && (access == Access::read || access == Access::operate);
      if (holders_ != 0 && !shares) break;
      held_as_ = access;
      holders_ += access == Access::collective_write ? object_.group().size : 1;
      granted.push_back(queue_.front());
    }
    lock.unlock();
    for (const auto& [pe, request] : granted) send(pe, {Verb::grant, {}, request.grantee});
  }

  void take_in_turn(LockScope scope, Access access) {
    struct Turn final : Grantee {
      void on_grant() noexcept override { waiter.wake(); }

      Waiter waiter;
    } turn;
    Group& group = object_.group();
    const bool together = access == Access::collective_write;
    // Until all have come, a member may still need the lock for what it does first.
    if (together) barrier(group, {.call = Call::collective_write});
    if (!together || group.my_rank == 0) {
      request(scope, access, false, turn);
      turn.waiter.wait();
    }
    if (together) barrier(group, {.call = Call::collective_write});
  }

  Object& object_;
  SharedMutex own_;

  SpinLock guard_;
  std::list<Holding> holdings_;
  // Where the queue is kept.
  std::deque<std::pair<Pe, Notice>> queue_;
  std::size_t holders_ = 0;
  Access held_as_ = Access::read;
};

class LockedWork final : public ValueState<void>, public Grantee, Task, Continuation {
 public:
  LockedWork(Object& object, LockScope scope, std::function<Future<void>()> start)
      : errand_(object, 0), object_(object), scope_(scope), start_(std::move(start)) {}

 private:
  void on_grant() noexcept override { begin_task(object_.registry().world(), *this); }

  void run() noexcept override {
    Group& whole = object_.registry().world();
    try {
      work_ = start_();
    } catch (...) {
      set_error(std::current_exception());
      work_ = ready_future<void>();
    }
    start_ = nullptr;
    state_of(work_).when_ready(*this);
    end_task(whole);
  }

  void on_ready() noexcept override {
    try {
      work_.get();
    } catch (...) {
      set_error(std::current_exception());
    }
    ObjectLock::of(object_).release(scope_);
    errand_.end([this] { complete(); });
  }

  Errand errand_;
  Object& object_;
  LockScope scope_;
  std::function<Future<void>()> start_;
  Future<void> work_;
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

std::optional<Access> own_access(Object& object) { return ObjectLock::of(object).own_access(); }

bool admits_operation(Object& object, Access access) {
  return ObjectLock::of(object).admits_operation(access);
}

Future<void> under_lock(Object& object, LockScope scope, Access access, bool urgent,
                        std::function<Future<void>()> start) {
  auto* work = new LockedWork(object, scope, std::move(start));
  ObjectLock::of(object).request(scope, access, urgent, *work);
  return Future<void>(work);
}

void Hold::lend(FunctionRef<void()> work) const {
  ObjectLock::of(*object_of(handle_)).lend(*holding_, work);
}

void Hold::release() noexcept {
  if (Holding* held = std::exchange(holding_, nullptr))
    ObjectLock::of(*object_of(handle_)).give_up(*held);
  handle_ = {};
}

}  // namespace lamellar::detail
