#include <lamellar/detail/critical.hpp>
#include <lamellar/detail/future_state.hpp>
#include <lamellar/error.hpp>

#include "executor/worker.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {

void* FutureState::operator new(std::size_t size) {
  if (size > BlockCache::block_size) return ::operator new(size);
  Worker* const worker = Worker::current();
  return worker != nullptr ? worker->blocks().take() : BlockCache::make();
}

void FutureState::operator delete(void* memory, std::size_t size) noexcept {
  Worker* const worker = Worker::current();
  if (size > BlockCache::block_size || worker == nullptr || !worker->blocks().keep(memory))
    ::operator delete(memory);
}

void FutureState::complete() noexcept {
  const std::uintptr_t before = word_.exchange(is_ready, std::memory_order_acq_rel);
  if (before == is_abandoned) {
    discard();
  } else if ((before & continuation_bit) != 0) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    reinterpret_cast<Continuation*>(before - continuation_bit)->on_ready();
  } else if (before != is_pending) {
    reinterpret_cast<Waiter*>(before)->wake();  // NOLINT(performance-no-int-to-ptr)
  }
}

bool FutureState::wait_until(Deadline deadline) {
  if (const Task* const task = producer();
      task != nullptr && deadline == never && current_critical == nullptr) {
    Worker* const worker = Worker::current();
    if (worker != nullptr && worker->run_if_next(*task) && ready()) return true;
  }
  Waiter waiter;
  std::uintptr_t seen = is_pending;
  auto address = reinterpret_cast<std::uintptr_t>(&waiter);
  if (!word_.compare_exchange_strong(seen, address, std::memory_order_acq_rel)) {
    if (seen != is_ready) throw Error("two tasks are waiting for one Future; only one may");
    return true;
  }
  if (waiter.wait(deadline)) return true;
  // If the address cannot be taken back, the producer has it and is about to wake the waiter.
  return !word_.compare_exchange_strong(address, is_pending) && waiter.wait();
}

void FutureState::when_ready(Continuation& continuation) noexcept {
  std::uintptr_t seen = is_pending;
  const auto address = reinterpret_cast<std::uintptr_t>(&continuation) + continuation_bit;
  if (!word_.compare_exchange_strong(seen, address, std::memory_order_acq_rel)) {
    continuation.on_ready();
  }
}

void FutureState::abandon() noexcept {
  if (borrows_ && !ready()) wait_until(never);
  if (word_.exchange(is_abandoned, std::memory_order_acq_rel) == is_ready) discard();
}

void FutureState::discard() noexcept {
  if (error_) fail("a dropped or detached future holds an exception: " + describe(error_));
  delete this;
}

void warn_dropped_future() noexcept {
  if (std::uncaught_exceptions() != 0) return;
  warn_once(Warning::dropped_future,
            "a Future was dropped with no get(), wait() or detach(); its work goes on "
            "(LAMELLAR_DROPPED_UNUSED_HANDLE_WARNING=false hides this)");
}

void throw_empty_future() {
  throw Error("this Future is empty: it was moved from, or get() or detach() was already called");
}

}  // namespace lamellar::detail
