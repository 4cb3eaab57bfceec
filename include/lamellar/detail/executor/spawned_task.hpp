#pragma once

#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include <lamellar/detail/executor/future_state.hpp>
#include <lamellar/detail/executor/task_host.hpp>

namespace lamellar {
template <class T>
class Future;
}  // namespace lamellar

namespace lamellar::detail {

// Where a step of work runs. Each starts it, and is told when it has returned.

/// Wherever the future before it ends: for the runtime's own steps, which never wait.
struct InPlace {
  static void start(Task& step) noexcept { step.run(); }
  static void end() noexcept {}
};

struct AsTask {
  void start(Task& step) const { host->begin_task(step); }
  void end() const noexcept { host->end_task(); }

  TaskHost* host;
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
