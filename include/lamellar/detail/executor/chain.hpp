#pragma once

#include <atomic>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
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
