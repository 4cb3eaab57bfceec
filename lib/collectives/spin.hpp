// The short way of a barrier or a small reduction: `main` takes the steps from the fastboxes
// itself.
#pragma once

#include "lib/collectives/collectives.hpp"
#include "lib/collectives/step_batch.hpp"

namespace lamellar::detail {

/// False if the step has not come soon, or if something else is in front of it.
template <class Combine>
[[gnu::always_inline]] inline bool Collectives::receive_step(const SpinPlan::Move& move, Step step,
                                                             bool& has_looked, Combine merge) {
  if (move.fastbox == nullptr) return false;
  move.fastbox->prefetch_answer();
  const auto use = [&](Bytes other) { return merge(*move.planned, other); };
  return take_plain_step(*move.fastbox, team_state_, step, use) ||
         (await_step(*move.fastbox, has_looked) &&
          take_plain_step(*move.fastbox, team_state_, step, use));
}

template <std::predicate<const SendRecv&, Bytes> Combine>
[[gnu::always_inline]] inline Collectives::Spun Collectives::spin(Worker& worker,
                                                                  const Signature& signature,
                                                                  SpinPlan& plan, Bytes value,
                                                                  Combine merge) noexcept {
  ScopedLock lock(lock_);
  const std::uint32_t number = next_.load(std::memory_order_relaxed);
  const Slot& own = slots_[number & slot_mask_];
  // Now and then all fastboxes are emptied, before the number of a forgotten step comes round.
  if (number != oldest_ || number % 65536 == 0 || !own.early.empty() || own.error) [[unlikely]] {
    return {};
  }
  next_.store(number + 1, std::memory_order_relaxed);
  const Step untagged(signature, number);
  bool has_looked = false;
  for (SpinPlan::Move& move : plan.moves) {
    if (move.fastbox == nullptr) [[unlikely]] {
      move.fastbox = fastboxes_->find(move.pe);
    }
    const Step step = untagged.with_tag(move.tag);
    if (move.awaited == 0) {
      send_plain_step(move.fastbox, team_state_, move.pe, step, value);
      continue;
    }
    if (!receive_step(move, step, has_looked, merge)) [[unlikely]] {
      stop_spinning(untagged, plan, move);
      return {Spun::stopped, number};
    }
  }
  oldest_ = number + 1;
  lock.unlock();
  messenger_.spinner().end_collective(worker);
  return {Spun::ended, number};
}

}  // namespace lamellar::detail
