#pragma once

#include <chrono>
#include <concepts>
#include <memory>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/executor/chain.hpp>
#include <lamellar/detail/support/scopes.hpp>
#include <lamellar/task.hpp>

namespace lamellar {

/// The result of work that has already started. Move-only, and used by one task at a time.
///
/// Waiting suspends the task, not the thread. Dropping a future does not cancel its work, but
/// an exception that then has nobody to reach ends the job. Dropping or overwriting one that
/// borrows memory waits for its work.
template <class T>
class [[nodiscard]] Future {
 public:
  using value_type = T;

  /// An empty future, to be assigned to.
  Future() = default;
  explicit Future(detail::ValueState<T>* state) noexcept : state_(state) {}

  Future(Future&& other) noexcept
      : state_(std::exchange(other.state_, nullptr)), waited_(other.waited_) {}
  Future& operator=(Future&& other) noexcept {
    Future taken(std::move(other));
    std::swap(state_, taken.state_);
    std::swap(waited_, taken.waited_);
    return *this;
  }
  ~Future() {
    if (state_ == nullptr) return;
    if (!waited_) detail::warn_dropped_future();
    state_->abandon();
  }

  /// False after `get`, `detach` or a move. The other calls throw Error on an empty future.
  [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }

  /// Waits, then gives the result or throws the work's exception. Leaves the future empty.
  T get(detail::Where where = detail::Where::current()) {
    wait_in("Future::get", where);
    const std::unique_ptr<detail::ValueState<T>> state(std::exchange(state_, nullptr));
    state->rethrow_error(where);
    if constexpr (!std::is_void_v<T>) {
      return std::move(*state->value);  // NOLINT(bugprone-unchecked-optional-access): no error
    }
  }

  /// Waits until the work has finished. An exception stays in the future for `get`.
  void wait(detail::Where where = detail::Where::current()) const {
    wait_in("Future::wait", where);
  }

  /// Waits at most `timeout`; true when the work has finished.
  template <class Rep, class Period>
  bool wait_for(std::chrono::duration<Rep, Period> timeout) const {
    waited_ = true;
    return state().ready() || state_->wait_until(detail::deadline_after(timeout));
  }

  /// Whether the work has finished. If not, it yields once, so a loop around it makes progress.
  [[nodiscard]] bool ready() const {
    if (!state().ready()) yield();
    return state_->ready();
  }

  /// Lets the work finish unobserved, and leaves the future empty. If the work borrows the
  /// caller's memory, this waits for it.
  void detach() {
    if (state().borrows() && !state_->ready()) state_->check_wait();
    state().abandon();
    state_ = nullptr;
  }

  /// Runs `f(result)`, or `f()` for void, as a task once the work has finished, and leaves this
  /// future empty. The new one gives what `f` does, or the result of a future that `f` gives. If
  /// the work threw, `f` is not called and the new future throws instead.
  template <detail::Consumes<T> F>
  auto then(F f) {
    detail::TaskHost& host = detail::TaskHost::current();
    host.pace_spawning(sizeof(detail::SpawnedTask<detail::AsTask, detail::Consumer<T, F>>));
    return detail::chain(std::move(*this), detail::AsTask{&host}, std::move(f));
  }

  /// Not public.
  friend detail::FutureState& state_of(const Future& future) { return future.state(); }

 private:
  void wait_in(const char* call, detail::Where where) const {
    waited_ = true;
    if (state().ready()) return;
    const detail::WaitSite site(call, where);
    state_->wait();
  }

  [[nodiscard]] detail::FutureState& state() const {
    if (state_ == nullptr) detail::throw_empty_future();
    return *state_;
  }

  detail::ValueState<T>* state_ = nullptr;
  mutable bool waited_ = false;
};

/// A future of all the results in order, or of nothing for void. It is ready when all are, and
/// throws the exception of the first that has one.
template <class T>
Future<detail::ManyOf<T>> when_all(std::vector<Future<T>> futures) {
  return detail::AllOf<std::vector<Future<T>>>::start(std::move(futures));
}

/// The same for futures of any types, which it leaves empty. The result is a tuple of those results
/// that are not void.
template <class... Futures>
  requires(sizeof...(Futures) != 0 && (detail::IsFuture<std::remove_reference_t<Futures>> && ...))
auto when_all(Futures&&... futures) {
  (static_cast<void>(state_of(futures)), ...);  // if one is empty, none is taken
  using All = std::tuple<std::remove_reference_t<Futures>...>;
  return detail::AllOf<All>::start(All(std::move(futures)...));  // NOLINT(*-move-forwarding-*)
}

/// Waits until one of the valid futures is ready, and gives the position of the first that is.
/// Throws Error if none is valid.
template <std::ranges::input_range R>
  requires detail::IsFuture<std::ranges::range_value_t<R>> &&
           std::is_lvalue_reference_v<std::ranges::range_reference_t<R>>
std::size_t wait_any(R&& futures, detail::Where where = detail::Where::current()) {
  std::vector<detail::FutureState*> states;
  for (const auto& future : futures) states.push_back(future.valid() ? &state_of(future) : nullptr);
  const detail::WaitSite site("wait_any", where);
  return detail::wait_for_any(states);
}

}  // namespace lamellar
