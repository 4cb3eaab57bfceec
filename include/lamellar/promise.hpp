#pragma once

#include <atomic>
#include <exception>
#include <type_traits>
#include <utility>

#include <lamellar/error.hpp>
#include <lamellar/future.hpp>

namespace lamellar {

/// The other end of a Future, for a result that the program makes itself. It is local and
/// move-only, and any task, handler or thread may set it. If it is dropped unset, its future throws
/// Error.
template <class T>
class Promise {
  using State = detail::ValueState<T>;

 public:
  Promise() : unclaimed_(new State), unset_(unclaimed_) {}

  Promise(Promise&& other) noexcept
      : unclaimed_(std::exchange(other.unclaimed_, nullptr)),
        unset_(other.unset_.exchange(nullptr)) {}
  Promise& operator=(Promise&& other) noexcept {
    Promise taken(std::move(other));
    std::swap(unclaimed_, taken.unclaimed_);
    taken.unset_ = unset_.exchange(taken.unset_);
    return *this;
  }
  ~Promise() {
    State* const state = unclaimed_ == nullptr ? unset_.load() : nullptr;
    delete unclaimed_;
    if (state != nullptr) {
      state->set_harmless_error(std::make_exception_ptr(
          Error("this future's Promise was dropped with no value or exception")));
      state->complete();
    }
  }

  /// Throws Error the second time.
  Future<T> get_future() {
    if (unclaimed_ == nullptr) throw Error("this Promise has given its future, or was moved from");
    return Future<T>(std::exchange(unclaimed_, nullptr));
  }

  /// @name Setting it
  /// These make the future ready, and never wait. Only the first succeeds; any other throws Error.
  /// @{
  void set_value(detail::Stored<T> value)
    requires(!std::is_void_v<T>)
  {
    set([&value](State& state) { state.value.emplace(std::move(value)); });
  }
  void set_value()
    requires std::is_void_v<T>
  {
    set([](State& state) { state.value.emplace(); });
  }
  void set_exception(std::exception_ptr error) {
    if (!error) throw Error("set_exception was given a null exception_ptr");
    set([&error](State& state) { state.set_error(std::move(error)); });
  }
  /// @}

 private:
  template <class Store>
  void set(Store store) {
    State* const state = unset_.exchange(nullptr);
    if (state == nullptr) throw Error("this Promise has been set already, or was moved from");
    try {
      store(*state);
    } catch (...) {
      state->set_error(std::current_exception());
    }
    state->complete();
  }

  State* unclaimed_;  // until the future is given
  std::atomic<State*> unset_;
};

}  // namespace lamellar
