#include "lib/collectives/collectives.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include <lamellar/error.hpp>

#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

// In place of a round: the collective has failed, and the text of the reason follows.
constexpr std::uint8_t mismatch_round = 0xff;
constexpr std::uint8_t failure_round = 0xfe;

std::string_view name_of(Call call) {
  static constexpr std::array names{"barrier",       "all_reduce", "quiesce",
                                    "for_each_line", "make_darc",  "an array's constructor",
                                    "~World"};
  return names.at(static_cast<std::size_t>(call));
}

std::string describe_mismatch(Pe first_rank, Signature first, Pe second_rank, Signature second) {
  if (first.call != second.call) {
    return fmt::format(
        "PE {} called {} but PE {} called {}; every member must call the same "
        "collectives in the same order",
        first_rank, name_of(first.call), second_rank, name_of(second.call));
  }
  if (first.size != second.size) {
    return fmt::format("PE {} called {} with a size of {} but PE {} with {}", first_rank,
                       name_of(first.call), first.size, second_rank, second.size);
  }
  return fmt::format("PE {} and PE {} called {} with different types, operations or distributions",
                     first_rank, second_rank, name_of(first.call));
}

class Barrier : public Collective {
 public:
  void write(Writer& /*out*/) const final {}
  void merge(Reader& /*in*/, Merge /*merge*/) final {}

  void start(Group& group, Signature signature, Waiting waiting) {
    group.messenger->flush_all();
    start_collective(group, *this, signature, Pattern::dissemination, waiting);
  }

 protected:
  ~Barrier() = default;
};

struct FutureBarrier final : ValueState<void>, Barrier {
  void finish(std::exception_ptr error) noexcept override {
    set_error(std::move(error));
    complete();
  }
};

/// Spares a future's allocation and atomic operations, which show in a barrier on shared memory.
struct BlockingBarrier final : Barrier {
  void finish(std::exception_ptr outcome) noexcept override {
    error = std::move(outcome);
    waiter.wake();
  }

  Waiter waiter;
  std::exception_ptr error;
};

}  // namespace

void start_collective(Group& group, Collective& collective, Signature signature, Pattern pattern,
                      Waiting waiting) noexcept {
  const Worker* worker = Worker::current();
  if (waiting == Waiting::at_once && worker != nullptr && worker->fiber() != nullptr) {
    warn_once(
        Warning::blocking_call,
        fmt::format("{} was called from a task or handler, where the order of collectives "
                    "can differ between PEs (LAMELLAR_BLOCKING_CALL_WARNING=false hides this)",
                    name_of(signature.call)));
  }
  or_fail([&] { group.collectives->start(collective, signature, pattern, waiting); });
}

void barrier(Group& group, Signature signature) {
  BlockingBarrier barrier;
  barrier.start(group, signature, Waiting::at_once);
  barrier.waiter.wait();
  if (barrier.error) std::rethrow_exception(barrier.error);
}

Future<void> async_barrier(Group& group) {
  auto* barrier = new FutureBarrier;
  barrier->start(group, {}, Waiting::later);
  return Future<void>(barrier);
}

Collectives::Collectives(Messenger& messenger, Group& group, std::size_t barrier_partners)
    : messenger_(messenger),
      group_(group),
      dissemination_(plan_dissemination(group.my_rank, group.size, barrier_partners)),
      doubling_(plan_doubling(group.my_rank, group.size)),
      slots_(slot_mask_ + 1) {
  group.collectives = this;
}

inline Collectives::Slot& Collectives::slot(std::uint32_t number) {
  while (number - oldest_ > slot_mask_) [[unlikely]] {
    double_slots();
  }
  return slots_[number & slot_mask_];
}

void Collectives::double_slots() {
  std::vector<Slot> larger(2 * slots_.size());
  for (std::uint32_t each = oldest_; each - oldest_ <= slot_mask_; ++each) {
    larger[each % larger.size()] = std::move(slots_[each & slot_mask_]);
  }
  slots_ = std::move(larger);
  slot_mask_ = 2 * slot_mask_ + 1;
}

void Collectives::start(Collective& collective, Signature signature, Pattern pattern,
                        Waiting waiting) {
  if (waiting == Waiting::later) Activity::start(messenger_.activity().upkeep);
  Lock lock(lock_);
  const std::uint32_t number = next_++;
  Slot& started = slot(number);
  started.collective = &collective;
  started.plan = pattern == Pattern::dissemination ? &dissemination_ : &doubling_;
  started.signature = signature;
  started.waiting = waiting;
  started.round = 0;
  try {
    if (!started.error) begin_round(number, started);
  } catch (...) {
    abort(number, started);
  }
  advance(number, started, lock);
}

void Collectives::on_message(Pe source, Reader& in) {
  const auto step = decode<Step>(in);
  const Pe rank = group_.rank_of(source);
  Lock lock(lock_);
  // Only a collective that has failed can end with messages still on their way.
  if (static_cast<std::int32_t>(step.number - oldest_) < 0) return;
  Slot& target = slot(step.number);
  if (target.ended || target.error) return;

  if (step.round == mismatch_round) {
    target.error = std::make_exception_ptr(CollectiveMismatch(decode<std::string>(in)));
  } else if (step.round == failure_round) {
    target.error = std::make_exception_ptr(Error(decode<std::string>(in)));
  } else if (target.collective != nullptr &&
             (step.round == target.round || step.signature() != target.signature)) {
    try {
      accept(target, step, rank, in);
    } catch (...) {
      abort(step.number, target);
    }
  } else {
    for (const Pin& pin : in.pins) pin.object->pin();
    target.early.push_back(
        {step,
         rank,
         {reinterpret_cast<const char*>(in.at), reinterpret_cast<const char*>(in.end)},
         {in.pins.begin(), in.pins.end()}});
  }
  if (target.collective != nullptr) advance(step.number, target, lock);
}

void Collectives::begin_round(std::uint32_t number, Slot& slot) {
  if (slot.round == slot.plan->size()) return;
  const Round& round = (*slot.plan)[slot.round];
  const Step step{slot.signature.size, number, slot.signature.type, slot.signature.call,
                  static_cast<std::uint8_t>(slot.round)};
  for (const Pe rank : round.send_to) {
    messenger_.send_control(group_, group_.world_pes[rank], ServiceId::collectives,
                            [&](Writer& out) {
                              encode(out, step);
                              slot.collective->write(out);
                            });
  }
  slot.awaited = round.arrivals;
  for (const Early& early : slot.early) {
    if (early.step.round != slot.round && early.step.signature() == slot.signature) continue;
    Reader value(std::as_bytes(std::span(early.value)));
    value.pins = early.pins;
    value.group = &group_;
    accept(slot, early.step, early.rank, value);
  }
}

void Collectives::accept(Slot& slot, const Step& step, Pe rank, Reader& value) const {
  if (step.signature() != slot.signature) {
    throw CollectiveMismatch(
        rank < group_.my_rank
            ? describe_mismatch(rank, step.signature(), group_.my_rank, slot.signature)
            : describe_mismatch(group_.my_rank, slot.signature, rank, step.signature()));
  }
  slot.collective->merge(value, (*slot.plan)[slot.round].merge);
  --slot.awaited;
}

void Collectives::advance(std::uint32_t number, Slot& slot, Lock& lock) {
  try {
    while (!slot.error && slot.round < slot.plan->size() && slot.awaited == 0) {
      ++slot.round;
      begin_round(number, slot);
    }
  } catch (...) {
    abort(number, slot);
  }
  if (slot.error || slot.round == slot.plan->size()) end(slot, lock);
}

/// Ends the collective here with the exception that is being handled, and tells the other members.
void Collectives::abort(std::uint32_t number, Slot& slot) {
  slot.error = std::current_exception();
  Step step{0, number, 0, slot.signature.call, mismatch_round};
  std::string reason = describe(slot.error);
  try {
    throw;
  } catch (const CollectiveMismatch&) {  // NOLINT(bugprone-empty-catch): the text is complete
  } catch (...) {
    step.round = failure_round;
    reason = fmt::format("{} failed on PE {}: {}", name_of(step.call), group_.my_rank, reason);
  }
  for (Pe rank = 0; rank < group_.size; ++rank) {
    if (rank == group_.my_rank) continue;
    messenger_.send_control(group_, group_.world_pes[rank], ServiceId::collectives,
                            [&](Writer& out) {
                              encode(out, step);
                              encode(out, reason);
                            });
  }
}

void Collectives::end(Slot& slot, Lock& lock) {
  Collective* const collective = std::exchange(slot.collective, nullptr);
  std::exception_ptr error = std::exchange(slot.error, nullptr);
  const Waiting waiting = slot.waiting;
  for (const Early& early : slot.early) {
    for (const Pin& pin : early.pins) pin.object->unpin();
  }
  slot.early.clear();
  slot.ended = true;
  while (std::exchange(this->slot(oldest_).ended, false)) ++oldest_;
  lock.unlock();
  collective->finish(std::move(error));
  if (waiting == Waiting::later) messenger_.activity().finish(messenger_.activity().upkeep);
}

}  // namespace lamellar::detail
