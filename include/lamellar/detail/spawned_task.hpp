#pragma once

#include <optional>
#include <utility>

#include <lamellar/detail/future_state.hpp>
#include <lamellar/detail/group.hpp>
#include <lamellar/detail/task.hpp>

namespace lamellar::detail {

/// The process's World, for the calls that are given none. Throws Error if there is none.
LAMELLAR_EXPORT Group& current_world();

/// Queues a task, which `wait_all` and `quiesce` wait for until `end_task`.
LAMELLAR_EXPORT void begin_task(Group& world, Task& task);
LAMELLAR_EXPORT void end_task(Group& world) noexcept;

/// A user's callable and its future's state, in one allocation.
template <class R, class F>
class SpawnedTask final : public ValueState<R>, public Task {
 public:
  SpawnedTask(Group& world, F f) : world_(world), f_(std::move(f)) {}

  void run() noexcept override {
    try {
      this->value.emplace(call_stored(*f_));  // NOLINT(bugprone-unchecked-optional-access)
    } catch (...) {
      this->set_error(std::current_exception());
    }
    f_.reset();  // what it captured is gone by the time the future is ready
    Group& world = world_;
    this->complete();
    end_task(world);
  }

 private:
  [[nodiscard]] const Task* producer() const noexcept override { return this; }

  Group& world_;
  std::optional<F> f_;
};

}  // namespace lamellar::detail
