#pragma once

#include <atomic>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/spawned_task.hpp>

namespace lamellar {
template <class T>
class Future;
}  // namespace lamellar

// Futures that are made from other futures.
namespace lamellar::detail {

/// A result, or the result of a future.
template <class R>
R awaited_result(R result) {
  return result;
}
template <class R>
R awaited_result(Future<R> future) {
  return future.get();
}

template <class F, class T>
concept Consumes = (std::is_void_v<T> && std::invocable<F&>) || std::invocable<F&, T>;

/// Waits for the future, and gives its result to `f`.
template <class T, class F>
decltype(auto) consume(Future<T>& source, F& f) {
  if constexpr (std::is_void_v<T>) {
    source.get();
    return std::invoke(f);
  } else {
    return std::invoke(f, source.get());
  }
}

template <class T, class F>
auto consume_and_await(Future<T>& source, F& f) {
  if constexpr (std::is_void_v<decltype(consume(source, f))>) {
    consume(source, f);
  } else {
    return awaited_result(consume(source, f));
  }
}

// Where a chained step runs. Each starts it, and is told when its future has become ready.

/// Where the source ends: for the runtime's own steps, which never wait.
struct InPlace {
  static void start(Task& step) noexcept { step.run(); }
  static void end() noexcept {}
};

struct AsTask {
  void start(Task& step) const { begin_task(*world, step); }
  void end() const noexcept { end_task(*world); }

  Group* world;
};

template <class T, class Where, class F, class R>
class Chained final : public ValueState<R>, public Continuation, public Task {
 public:
  Chained(Future<T> source, Where where, F f)
      : source_(std::move(source)), where_(where), f_(std::move(f)) {}

  void on_ready() noexcept override { Where(where_).start(*this); }

  void run() noexcept override {
    try {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
      this->value.emplace(call_stored([this] { return consume_and_await(source_, *f_); }));
    } catch (...) {
      this->set_error(std::current_exception());
    }
    f_.reset();
    const Where where = where_;
    this->complete();
    where.end();
  }

 private:
  Future<T> source_;
  Where where_;
  std::optional<F> f_;
};

template <class T, class Where, class F>
auto chain(Future<T> source, Where where, F f) {
  using R = decltype(consume_and_await(source, f));
  FutureState& before = state_of(source);
  auto* chained = new Chained<T, Where, F, R>(std::move(source), where, std::move(f));
  if (before.borrows()) chained->mark_borrowing();
  before.when_ready(*chained);
  return Future<R>(chained);
}

/// The future of `f(result)`, where `f` is the runtime's and never waits.
template <class T, class F>
auto transform(Future<T> source, F f) {
  return chain(std::move(source), InPlace{}, std::move(f));
}

template <class T>
Future<T> ready_future(Stored<T> value = {}) {
  auto* state = new ValueState<T>;
  state->value.emplace(std::move(value));
  state->complete();
  return Future<T>(state);
}

template <class T>
using ManyOf = std::conditional_t<std::is_void_v<T>, void, std::vector<Stored<T>>>;

template <class T>
class AllOf final : public ValueState<ManyOf<T>>, Continuation {
 public:
  static Future<ManyOf<T>> start(std::vector<Future<T>> futures) {
    auto all = std::make_unique<AllOf>();
    for (const Future<T>& future : futures) {
      if (state_of(future).borrows()) all->mark_borrowing();
    }
    all->futures_ = std::move(futures);
    all->left_ = all->futures_.size() + 1;
    for (const Future<T>& future : all->futures_) state_of(future).when_ready(*all);
    all->on_ready();
    return Future<ManyOf<T>>(all.release());
  }

 private:
  void on_ready() noexcept override {
    if (--left_ != 0) return;
    auto& results = this->value.emplace();
    for (Future<T>& future : futures_) {
      try {
        if constexpr (std::is_void_v<T>) {
          future.get();
          static_cast<void>(results);
        } else {
          results.push_back(future.get());
        }
      } catch (...) {
        if (!this->failed()) this->set_error(std::current_exception());
      }
    }
    this->complete();
  }

  std::vector<Future<T>> futures_;
  std::atomic<std::size_t> left_{0};
};

}  // namespace lamellar::detail
