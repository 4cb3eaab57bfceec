#include <algorithm>
#include <atomic>

#include <lamellar/detail/executor/future_state.hpp>
#include <lamellar/error.hpp>

#include "executor/waiter.hpp"

namespace lamellar::detail {
namespace {

/// Wakes a waiter when the first of several futures is ready. Others may call it after the wait has
/// ended, so the last to let go frees it.
class FirstReady final : public Continuation {
 public:
  FirstReady(Waiter& waiter, std::size_t holders) : waiter_(&waiter), holders_(holders) {}

  void on_ready() noexcept override {
    if (Waiter* const waiter = waiter_.exchange(nullptr)) waiter->wake();
    let_go(1);
  }

  void let_go(std::size_t holders) noexcept {
    if (holders_.fetch_sub(holders) == holders) delete this;
  }

 private:
  std::atomic<Waiter*> waiter_;
  std::atomic<std::size_t> holders_;
};

std::size_t position_of_ready(std::span<FutureState* const> states) {
  const auto is_ready = [](const FutureState* state) { return state != nullptr && state->ready(); };
  return static_cast<std::size_t>(std::ranges::find_if(states, is_ready) - states.begin());
}

}  // namespace

std::size_t wait_for_any(std::span<FutureState* const> states) {
  if (const std::size_t ready = position_of_ready(states); ready != states.size()) return ready;
  std::size_t valid = 0;
  for (FutureState* const state : states) {
    if (state == nullptr) continue;
    state->check_wait();
    ++valid;
  }
  if (valid == 0) throw Error("wait_any was given no valid future, and so would wait for ever");
  Waiter waiter;
  auto* const first = new FirstReady(waiter, valid + 1);
  for (FutureState* const state : states) {
    if (state != nullptr) state->when_ready(*first);
  }
  waiter.wait();
  std::size_t withdrawn = 0;
  for (FutureState* const state : states)
    withdrawn += state != nullptr && state->withdraw(*first) ? 1 : 0;
  first->let_go(withdrawn + 1);
  const std::size_t ready = position_of_ready(states);
  if (ready == states.size()) throw Error("two tasks are waiting for one Future; only one may");
  return ready;
}

}  // namespace lamellar::detail
