#pragma once

#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include <lamellar/detail/executor/future_state.hpp>
#include <lamellar/detail/executor/task.hpp>
#include <lamellar/detail/support/scopes.hpp>

namespace lamellar {
template <class T>
class Future;
}  // namespace lamellar

namespace lamellar::detail {

struct TeamState;

/// The process's World, for the calls that are given none. Throws Error if there is none.
LAMELLAR_EXPORT TeamState& current_world();

/// Queues a task, which `wait_all` and `quiesce` wait for until `end_task`.
LAMELLAR_EXPORT void begin_task(TeamState& world, Task& task);
/// The same for a task that starts however many others wait; see `Executor::spawn_urgent`.
LAMELLAR_EXPORT void begin_urgent_task(TeamState& world, Task& task);
LAMELLAR_EXPORT void end_task(TeamState& world) noexcept;

/// Waits while the caller's queue holds more tasks of that size than the budget allows.
LAMELLAR_EXPORT void wait_for_queued_tasks(TeamState& world, std::size_t task_size);

/// Slows a caller that spawns faster than its tasks finish. One that spawns only a few never waits.
inline void pace_spawning(TeamState& world, std::size_t task_size) {
  constexpr std::size_t between_looks = std::size_t{32} << 10;
  const std::size_t spawned = current_scopes.spawned_bytes + task_size;
  current_scopes.spawned_bytes = spawned < between_looks ? static_cast<std::uint32_t>(spawned) : 0;
  if (spawned >= between_looks) [[unlikely]] {
    wait_for_queued_tasks(world, task_size);
  }
}

// Where a step of work runs. Each starts it, and is told when it has returned.

/// Wherever the future before it ends: for the runtime's own steps, which never wait.
struct InPlace {
  static void start(Task& step) noexcept { step.run(); }
  static void end() noexcept {}
};

struct AsTask {
  void start(Task& step) const { begin_task(*world, step); }
  void end() const noexcept { end_task(*world); }

  TeamState* world;
};

/// The type of a result, or of the result of a future.
template <class R>
struct AwaitedResult {
  using Type = R;
};
template <class R>
struct AwaitedResult<Future<R>> {
  using Type = R;
};

template <class F>
using ReturnedBy = std::remove_cvref_t<std::invoke_result_t<F&>>;

/// A callable and the state of its future, in one allocation. If the callable gives a future, this
/// one gives that one's result, and holds no stack meanwhile.
template <class Where, class F>
class SpawnedTask final : public ValueState<typename AwaitedResult<ReturnedBy<F>>::Type>,
                          public Continuation,
                          public Task {
 public:
  using Result = typename AwaitedResult<ReturnedBy<F>>::Type;

  SpawnedTask(Where where, F f) : where_(where), f_(std::move(f)) {}

  void on_ready() noexcept override { Where(where_).start(*this); }

  // NOLINTBEGIN(bugprone-unchecked-optional-access): the callable is kept until the end
  void run() noexcept override {
    const Where where = where_;
    try {
      if constexpr (gives_future) {
        if (inner_.valid()) {
          where.end();  // of the first run, which counts while the inner work goes on
        } else {
          auto&& given = (*f_)();
          inner_ = std::move(given);
          // The callable stays, because the work that it started may refer to what it captured.
          if (FutureState& inner = state_of(inner_); !inner.ready()) return inner.when_ready(*this);
        }
        this->value.emplace(call_stored([this] { return inner_.get(); }));
      } else {
        this->value.emplace(call_stored(*f_));
      }
    } catch (...) {
      this->set_error(std::current_exception());
    }
    f_.reset();  // what it captured is gone by the time the future is ready
    this->complete();
    where.end();
  }
  // NOLINTEND(bugprone-unchecked-optional-access)

 private:
  static constexpr bool gives_future = !std::is_same_v<ReturnedBy<F>, Result>;

  [[nodiscard]] const Task* producer() const noexcept override { return this; }

  [[no_unique_address]] Where where_;
  std::optional<F> f_;
  [[no_unique_address]] std::conditional_t<gives_future, ReturnedBy<F>, Unit> inner_;
};

}  // namespace lamellar::detail
