#pragma once

#include <atomic>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/executor/spawned_task.hpp>

// Futures that are made from other futures.
namespace lamellar::detail {

template <class F, class T>
concept Consumes = (std::is_void_v<T> && std::invocable<F&>) || std::invocable<F&, T>;

/// Gives `f` the result of a future that is ready.
template <class T, class F>
struct Consumer {
  auto operator()() {
    if constexpr (std::is_void_v<T>) {
      source.get();
      return std::invoke(f);
    } else {
      return std::invoke(f, source.get());
    }
  }

  Future<T> source;
  F f;
};

template <class T, class Where, class F>
auto chain(Future<T> source, Where where, F f) {
  using Step = SpawnedTask<Where, Consumer<T, F>>;
  FutureState& before = state_of(source);
  auto* step = new Step(where, {std::move(source), std::move(f)});
  if (before.borrows()) step->mark_borrowing();
  before.when_ready(*step);
  return Future<typename Step::Result>(step);
}

/// The future of `f(result)`, or of the result of the future that it gives. `f` is the runtime's,
/// and never waits.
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

// Several futures are a vector or a tuple of them.

template <class T, class F>
void for_each_future(std::vector<Future<T>>& futures, F f) {
  for (auto& future : futures) f(future);
}
template <class... Ts, class F>
void for_each_future(std::tuple<Future<Ts>...>& futures, F f) {
  std::apply([&f](auto&... each) { (f(each), ...); }, futures);
}

template <class T>
ManyOf<T> get_all(std::vector<Future<T>>& futures) {
  if constexpr (std::is_void_v<T>) {
    for (Future<T>& future : futures) future.get();
  } else {
    std::vector<T> results;
    results.reserve(futures.size());
    for (Future<T>& future : futures) results.push_back(future.get());
    return results;
  }
}

template <class T>
auto get_as_tuple(Future<T>& future) {
  if constexpr (std::is_void_v<T>) {
    future.get();
    return std::tuple<>();
  } else {
    return std::tuple<T>(future.get());
  }
}

template <class... Ts>
auto get_all(std::tuple<Future<Ts>...>& futures) {
  const auto get_each = [](Future<Ts>&... each) {
    // Braces make them be taken in order.
    return std::tuple<decltype(get_as_tuple(each))...>{get_as_tuple(each)...};
  };
  return std::apply([](auto... parts) { return std::tuple_cat(std::move(parts)...); },
                    std::apply(get_each, futures));
}

template <class Futures, class Result = decltype(get_all(std::declval<Futures&>()))>
class AllOf final : public ValueState<Result>, Continuation {
 public:
  static Future<Result> start(Futures futures) {
    auto all = std::make_unique<AllOf>();
    std::size_t count = 0;
    for_each_future(futures, [&](const auto& future) {
      if (state_of(future).borrows()) all->mark_borrowing();
      ++count;
    });
    all->futures_ = std::move(futures);
    all->left_ = count + 1;
    for_each_future(all->futures_, [&](const auto& future) { state_of(future).when_ready(*all); });
    all->on_ready();
    return Future<Result>(all.release());
  }

 private:
  void on_ready() noexcept override {
    if (--left_ != 0) return;
    keep_first_error(
        [this] { this->value.emplace(call_stored([this] { return get_all(futures_); })); });
    if (this->failed()) {
      for_each_future(futures_, [this](auto& future) {
        if (future.valid()) this->keep_first_error([&future] { static_cast<void>(future.get()); });
      });
    }
    this->complete();
  }

  template <class Work>
  void keep_first_error(Work work) noexcept {
    try {
      work();
    } catch (...) {
      if (!this->failed()) this->set_error(std::current_exception());
    }
  }

  Futures futures_;
  std::atomic<std::size_t> left_{0};
};

template <class F>
concept IsFuture = std::same_as<F, Future<typename F::value_type>>;

}  // namespace lamellar::detail
