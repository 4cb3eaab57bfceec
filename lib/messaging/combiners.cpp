#include "lib/messaging/combiners.hpp"

#include <utility>

#include "lib/messaging/messenger.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

constexpr const char* combining_code = "an operator of a map's values";

}  // namespace

void Combiner::open() { team_state_.attribute<Messenger>().open(*this); }

void Combiner::spill() {
  auto& messenger = team_state_.attribute<Messenger>();
  or_fail([&] {
    const FloatModeScope as_handlers(messenger.executor().float_mode());
    NoSuspendScope scope(NoSuspendScope::Allows::sends, combining_code);
    scope.hold(lock_);
    combine(std::exchange(sent_, 0), ++logs_);
    written_.store(0, std::memory_order_relaxed);
  });
  messenger.catch_up();
}

void Combiners::open(Combiner& combiner, Open& own) {
  const ScopedLock combiners_lock(combiner.lock_);
  own.push_back(&combiner);
  combiner.is_open_ = true;
  if (std::exchange(combiner.is_listed_, true)) return;
  combiner.object_.pin();
  Activity::start(activity_.pinning);
  const ScopedLock lock(lock_);
  listed_.push_back(&combiner);
  in_use_.store(true, std::memory_order_release);
}

void Combiners::close(Open& own, bool has_credit) noexcept {
  for (; !own.empty(); own.pop_back()) {
    send_if(*own.back(), [has_credit](Combiner& combiner) {
      combiner.is_open_ = false;
      return has_credit && combiner.logs_ == 0;
    });
  }
}

void Combiners::send_all() noexcept {
  send_each_if([](Combiner& /*combiner*/) { return true; });
}

void Combiners::send_stale() noexcept {
  send_each_if([](Combiner& combiner) {
    constexpr unsigned most_idle_ticks = 3;
    constexpr unsigned most_ticks = 100;
    const std::size_t appended =
        combiner.logs_ * Combiner::log_size + combiner.written_.load(std::memory_order_relaxed);
    const bool has_rested = std::exchange(combiner.seen_, appended) == appended;
    combiner.idle_ticks_ = has_rested ? combiner.idle_ticks_ + 1 : 0;
    return combiner.idle_ticks_ >= most_idle_ticks || ++combiner.ticks_ >= most_ticks;
  });
}

void Combiners::send_if(Combiner& combiner, FunctionRef<bool(Combiner&)> is_due) noexcept {
  Pinnable& object = combiner.object_;
  {
    NoSuspendScope scope(NoSuspendScope::Allows::sends, combining_code);
    scope.hold(combiner.lock_);
    if (!combiner.is_listed_ || !is_due(combiner)) return;
    const std::size_t written = combiner.written_.load(std::memory_order_acquire);
    or_fail([&] { combiner.send_all(std::exchange(combiner.sent_, written), written); });
    combiner.logs_ = combiner.ticks_ = combiner.idle_ticks_ = 0;
    if (combiner.is_open_) return;
    // The owner takes the lock before it appends again.
    combiner.written_.store(combiner.sent_ = 0, std::memory_order_relaxed);
    combiner.is_listed_ = false;
    const ScopedLock lock(lock_);
    std::erase(listed_, &combiner);
    in_use_.store(!listed_.empty(), std::memory_order_release);
  }
  object.unpin();
  activity_.finish(activity_.pinning);
}

void Combiners::send_each_if(FunctionRef<bool(Combiner&)> is_due) noexcept {
  ScopedLock lock(lock_);
  const std::vector<Combiner*> listed = listed_;
  // Another thread may take one off the list meanwhile.
  for (Combiner* combiner : listed) combiner->object_.pin();
  Activity::start(activity_.pinning);
  lock.unlock();
  for (Combiner* combiner : listed) {
    send_if(*combiner, is_due);
    combiner->object_.unpin();
  }
  activity_.finish(activity_.pinning);
}

}  // namespace lamellar::detail
