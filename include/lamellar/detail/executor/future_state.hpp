#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <new>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include <lamellar/detail/executor/block_cache.hpp>
#include <lamellar/detail/executor/task.hpp>
#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/scopes.hpp>

namespace lamellar::detail {

/// Throws the error. To a CollectiveMismatch it adds the program's file and line: `where`, or that
/// of a WaitSite around the caller.
[[noreturn]] LAMELLAR_EXPORT void rethrow_at(const std::exception_ptr& error, Where where = {});

/// Stands for the value of a `Future<void>`.
struct Unit {};

template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, Unit, T>;

/// Takes the place of a task that waits for a future.
class Continuation {
 public:
  /// Runs wherever the work ends, often in a poller, and so must not wait.
  virtual void on_ready() noexcept = 0;

 protected:
  ~Continuation() = default;
};

/// What a Future and its producer share. One atomic word is both the readiness and the
/// ownership: whichever side lets go second deletes the state.
class LAMELLAR_EXPORT FutureState {
 public:
  FutureState() = default;
  FutureState(const FutureState&) = delete;
  FutureState& operator=(const FutureState&) = delete;
  virtual ~FutureState() = default;

  static void* operator new(std::size_t size) { return own_blocks.allocate(size); }
  static void operator delete(void* memory, std::size_t size) noexcept {
    own_blocks.deallocate(memory, size);
  }
  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* memory, std::align_val_t alignment) noexcept {
    ::operator delete(memory, alignment);
  }

  /// The producer lets go, after storing the value or the error.
  void complete() noexcept {
    const std::uintptr_t before = word_.exchange(is_ready, std::memory_order_acq_rel);
    if (before != is_pending) notify(before);
  }
  /// By `complete`, nothing else may hold the exception or a copy of it. The standard library
  /// counts their owners where ThreadSanitizer cannot see, so a later release looks like a race.
  void set_error(std::exception_ptr error) noexcept { error_ = std::move(error); }
  /// One that is no news to a consumer that has let go.
  void set_harmless_error(std::exception_ptr error) noexcept {
    error_ = std::move(error);
    error_is_harmless_ = true;
  }
  [[nodiscard]] bool failed() const noexcept { return error_ != nullptr; }

  /// The work reads or writes the caller's memory, so abandoning it waits for it.
  void mark_borrowing() noexcept { borrows_ = true; }
  [[nodiscard]] bool borrows() const noexcept { return borrows_; }

  [[nodiscard]] bool ready() const noexcept {
    return word_.load(std::memory_order_acquire) == is_ready;
  }
  /// Throws Error where the caller may not wait.
  void check_wait();
  /// Like a wait with no deadline, but may begin with a spin for the reply to a lone request.
  void wait();
  bool wait_until(Deadline deadline);
  /// In place of a wait. It is called before this returns if the work has ended.
  void when_ready(Continuation& continuation) noexcept;
  /// Undoes that. False if the continuation has been called, or is about to be.
  bool withdraw(Continuation& continuation) noexcept;
  void rethrow_error(Where where) const {
    if (error_) rethrow_at(error_, where);
  }

  /// The consumer lets go without taking the result. An error, now or later, ends the job.
  void abandon() noexcept;

  /// Ends the borrowing before the work has, if it can. The memory may then never be written.
  void try_to_end_borrowing() noexcept { borrows_ = borrows_ && !revoke(); }

 private:
  // Any other value is the address of the Waiter to wake or, with the bit, of a Continuation.
  static constexpr std::uintptr_t continuation_bit = 4;
  static constexpr std::uintptr_t is_pending = 0;
  static constexpr std::uintptr_t is_ready = 1;
  static constexpr std::uintptr_t is_abandoned = 2;

  /// The task that will complete it, if that is all there is to wait for.
  [[nodiscard]] virtual const Task* producer() const noexcept { return nullptr; }
  /// Makes sure that the work touches the borrowed memory no more. False if it cannot.
  virtual bool revoke() noexcept { return false; }

  void notify(std::uintptr_t before) noexcept;
  void end_borrowing() noexcept;
  void discard() noexcept;

  // Each side releases what it has written, be that the result, a waiter or a continuation, and
  // acquires what the other has. The second to let go may therefore delete the state.
  std::atomic<std::uintptr_t> word_{is_pending};
  std::exception_ptr error_;
  bool borrows_ = false;
  bool wait_was_refused_ = false;
  bool error_is_harmless_ = false;
};

template <class T>
class ValueState : public FutureState {
 public:
  std::optional<Stored<T>> value;
};

/// Calls `f`, giving Unit where it gives nothing.
template <class F>
auto call_stored(F&& f) {
  if constexpr (std::is_void_v<std::invoke_result_t<F>>) {
    std::forward<F>(f)();
    return Unit{};
  } else {
    return std::forward<F>(f)();
  }
}

/// Waits until one is ready, and gives its position. Those that are null do not count.
LAMELLAR_EXPORT std::size_t wait_for_any(std::span<FutureState* const> states);

LAMELLAR_EXPORT void warn_dropped_future() noexcept;
[[noreturn]] LAMELLAR_EXPORT void throw_empty_future();

}  // namespace lamellar::detail
