#include "lib/collectives/collectives.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/collectives/step_batch.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

void unpin_all(const std::vector<Pin>& pins) {
  for (const Pin& pin : pins) pin.object->unpin();
}

}  // namespace

Collectives::Collectives(Messenger& messenger, TeamState& team, std::size_t barrier_partners)
    : hierarchy(team.size, [&, &layout = messenger.teams().layout()](
                               Pe rank) { return layout.host_of(team.member(rank)); }),
      dissemination(plan_dissemination({team.my_rank, team.size, &hierarchy}, barrier_partners)),
      doubling(plan_doubling({team.my_rank, team.size, &hierarchy}, Slice::all())),
      handshake(plan_doubling({team.my_rank, team.size, &hierarchy}, {})),
      spun_dissemination(dissemination, team),
      spun_doubling(doubling, team),
      messenger_(messenger),
      team_state_(team),
      fastboxes_(messenger.channel().fastboxes()),
      slots_(slot_mask_ + 1) {
  team.set_attribute(*this);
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

inline Collectives::Slot& Collectives::next_slot(Collective& collective, const Signature& signature,
                                                 Waiting waiting, const Plan& first) {
  const std::uint32_t number = next_.load(std::memory_order_relaxed);
  next_.store(number + 1, std::memory_order_relaxed);
  Slot& started = slot(number);
  started.step = Step(signature, number);
  started.collective = &collective;
  started.plan = &first;
  started.waiting = waiting;
  started.round = 0;
  return started;
}

void Collectives::fail_next(const Signature& signature) {
  struct Absent final : Collective {
    void write(Writer& /*out*/, Slice /*slice*/) const override {}
    void merge(Reader& /*in*/, Slice /*slice*/, Merge /*merge*/) override {}
    void finish(std::exception_ptr /*error*/) noexcept override {}
  } absent;
  ScopedLock lock(lock_);
  Slot& failed = next_slot(absent, signature, Waiting::at_once, handshake);
  abort(failed);
  Outcome outcome = end(failed);
  lock.unlock();
  report(outcome);
}

void Collectives::start(Collective& collective, const Signature& signature, Waiting waiting,
                        const Plan& first, std::unique_ptr<CollectiveSchedule> schedule) noexcept {
  if (waiting == Waiting::later) {
    Activity::start(messenger_.activity().background);
    if (team_state_.owner != nullptr) team_state_.owner->pin();
  } else {
    warn_of_blocking(signature.call);
  }
  const auto fill_slot = [&]() -> Slot& {
    lock_.assert_held();
    Slot& started = next_slot(collective, signature, waiting, first);
    if (schedule) started.schedule = std::move(schedule);
    return started;
  };
  launch(fill_slot, &Collectives::begin);
}

void Collectives::begin(Slot& slot) {
  if (slot.schedule && slot.schedule->prepare) slot.schedule->prepare(*slot.schedule);
  begin_round(slot);
}

bool Collectives::await_step(const FastboxPair& fastbox, bool& has_looked) noexcept {
  Spinner& spinner = messenger_.spinner();
  // This look costs nothing while the step is on its way.
  if (!std::exchange(has_looked, true)) {
    if (spinner.has_tasks()) return false;
    if (spinner.has_arrivals()) spinner.poll_next_time();
  }
  for (unsigned looks = spinner.looks; looks != 0; --looks) {
    if (fastbox.has_command()) return true;
    cpu_relax();
  }
  return false;
}

/// Until `resume`, steps that arrive count as early.
void Collectives::stop_spinning(Step step, const SpinPlan& plan,
                                const SpinPlan::Move& move) noexcept {
  Slot& stopped = slot(oldest_);
  stopped.step = step;
  stopped.plan = &plan.plan;
  stopped.waiting = Waiting::at_once;
  stopped.round = move.round;
  stopped.awaited = move.awaited;
}

void Collectives::resume(Collective& collective, std::uint32_t number) noexcept {
  const auto fill_slot = [&]() -> Slot& {
    lock_.assert_held();
    Slot& stopped = slot(number);
    stopped.collective = &collective;
    return stopped;
  };
  launch(fill_slot, &Collectives::accept_early);
}

inline void Collectives::launch(FunctionRef<Slot&()> fill_slot,
                                void (Collectives::*go_on)(Slot&)) noexcept {
  or_fail([&] {
    ScopedLock lock(lock_);
    Slot& slot = fill_slot();
    try {
      if (!slot.error) (this->*go_on)(slot);
    } catch (...) {
      abort(slot);
    }
    if (!advance(slot)) {
      slot.expects = fastboxes_ != nullptr;
      if (slot.expects) fastboxes_->begin_expecting();
      return;
    }
    Outcome outcome = end(slot);
    lock.unlock();
    report(outcome);
    // Other threads may have taken all its steps. The caller's wait will then not poll.
    Worker* const worker = Worker::current();
    if (outcome.waiting == Waiting::later || worker == nullptr || !worker->is_in_main()) return;
    messenger_.spinner().end_collective(*worker);
  });
}

void Collectives::on_message(Pe source, Reader& in) {
  const auto step = decode<Step>(in);
  const Pe rank = team_state_.rank_of(source);
  ScopedLock lock(lock_);
  const auto ahead =
      static_cast<std::uint32_t>((step.number - oldest_) & Step::ones(Step::number_bits));
  // Numbers wrap round, and the last quarter of them lies in the past. Only a collective that has
  // failed can end with messages still on their way.
  constexpr std::uint32_t quarter = 1U << (Step::number_bits - 2);
  if (ahead >= 3 * quarter) return;
  if (ahead >= 2 * quarter) {
    throw Error(
        fmt::format("PE {} has started over {} collectives of one team that this PE has not "
                    "finished; wait for some before starting more",
                    source, 2 * quarter));
  }
  Slot& target = slot(oldest_ + ahead);
  if (target.ended || target.error) return;

  try {
    if (step.stage == Step::Stage::mismatch) {
      target.error = std::make_exception_ptr(CollectiveMismatch(decode<std::string>(in)));
    } else if (step.stage == Step::Stage::failure) {
      target.error = std::make_exception_ptr(Error(decode<std::string>(in)));
    } else if (rank == team_state_.my_rank) {
      target.schedule->direct->on_own_step();
    } else if (target.collective == nullptr || !accept(target, step, rank, in)) {
      for (const Pin& pin : in.pins) pin.object->pin();
      target.early.push_back(
          {step,
           rank,
           {reinterpret_cast<const char*>(in.at), reinterpret_cast<const char*>(in.end)},
           {in.pins.begin(), in.pins.end()}});
      return;
    }
  } catch (...) {
    if (target.collective == nullptr) throw;
    abort(target);
  }
  if (target.collective == nullptr || !advance(target)) return;
  Outcome outcome = end(target);
  lock.unlock();
  report(outcome);
}

std::optional<Collectives::Open> Collectives::oldest_open() {
  if (!lock_.try_lock()) return std::nullopt;
  const ScopedLock lock(lock_, std::adopt_lock);
  if (!has_called(oldest_)) return std::nullopt;
  return Open{oldest_, slot(oldest_).step.call};
}

/// Also begins the next plan, once one has ended.
void Collectives::begin_round(Slot& slot) {
  slot.awaited = 0;
  if (slot.round == slot.plan->size() && slot.schedule && slot.schedule->second) {
    slot.schedule->first = std::exchange(slot.schedule->second, nullptr)(slot.schedule->direct);
    slot.plan = &slot.schedule->first;
    slot.round = 0;
    slot.step.stage = Step::Stage::second;
  }
  if (slot.round == slot.plan->size() && slot.step.stage != Step::Stage::closing &&
      slot.collective->may_fail_alone()) {
    slot.collective->conclude();
    slot.plan = &handshake;
    slot.round = 0;
    slot.step.stage = Step::Stage::closing;
  }
  if (slot.round == slot.plan->size()) return;
  const Round& round = (*slot.plan)[slot.round];
  for (const SendRecv& move : round.sends) send(slot, move);
  slot.awaited = round.receives.size();
  if (!slot.early.empty()) accept_early(slot);
}

void Collectives::accept_early(Slot& slot) {
  for (std::size_t i = slot.early.size(); i-- > 0;) {
    Early& early = slot.early[i];
    Reader value(std::as_bytes(std::span(early.value)));
    value.pins = early.pins;
    value.team = &team_state_;
    if (!accept(slot, early.step, early.rank, value)) continue;
    unpin_all(early.pins);
    std::swap(early, slot.early.back());
    slot.early.pop_back();
  }
}

inline void Collectives::send(const Slot& slot, const SendRecv& move) {
  const Step step = slot.step.with_tag(move.tag);
  if (move.way != SendKind::carries) return slot.schedule->direct->send(move, step);
  const Pe pe = team_state_.member(move.peer);
  if (move.is_routed) [[unlikely]] {
    return send_routed_step(team_state_, pe, step, *slot.collective, move.slice);
  }
  const Bytes plain = move.slice.end == Slice::all().end ? slot.collective->lendable() : Bytes();
  if (move.slice.size() == 0 || (!plain.empty() && plain.size() <= most_plain_value))
    return send_plain_step(team_state_, pe, step, plain);
  messenger_.send_control(team_state_, pe, ServiceId::collectives, [&](Writer& out) {
    encode(out, step);
    slot.collective->write(out, move.slice);
  });
}

/// False for a step of a later round.
bool Collectives::accept(Slot& slot, const Step& step, Pe rank, Reader& value) const {
  if (!step.agrees_with(slot.step)) {
    throw CollectiveMismatch(describe_mismatch(rank, step, team_state_.my_rank, slot.step));
  }
  if (step.stage != slot.step.stage) return false;
  const std::vector<SendRecv>& receives = (*slot.plan)[slot.round].receives;
  for (auto move = std::ranges::lower_bound(receives, rank, {}, &SendRecv::peer);
       move != receives.end() && move->peer == rank; ++move) {
    if ((move->tag & Step::ones(Step::tag_bits)) != step.tag) continue;
    if (move->way != SendKind::carries) {
      slot.schedule->direct->receive(*move, value, *slot.collective);
    } else if (move->slice.size() != 0) {
      slot.collective->merge(value, move->slice, move->merge);
    }
    LAMELLAR_ASSERT(slot.awaited != 0);
    --slot.awaited;
    return true;
  }
  return false;
}

bool Collectives::advance(Slot& slot) {
  try {
    while (!slot.error && slot.round < slot.plan->size() && slot.awaited == 0) {
      ++slot.round;
      begin_round(slot);
    }
  } catch (...) {
    abort(slot);
  }
  if (slot.schedule && slot.schedule->direct) {
    // No peer could be stopped in time from writing to memory that the caller then frees.
    if (slot.error && slot.schedule->direct->has_begun()) fail(describe(slot.error));
    if (slot.schedule->direct->is_being_read()) return false;
  }
  return slot.error || slot.round == slot.plan->size();
}

/// Ends the collective here with the exception that is being handled, and tells the other members.
void Collectives::abort(Slot& slot) {
  slot.error = std::current_exception();
  Step step = slot.step;
  step.stage = Step::Stage::mismatch;
  std::string reason = describe(slot.error);
  try {
    throw;
  } catch (const CollectiveMismatch&) {  // NOLINT(bugprone-empty-catch): the text is complete
  } catch (...) {
    step.stage = Step::Stage::failure;
    reason = fmt::format("{} failed on PE {}: {}", name_of(step.call), team_state_.my_rank, reason);
  }
  for (Pe rank = 0; rank < team_state_.size; ++rank) {
    if (rank == team_state_.my_rank) continue;
    messenger_.send_control(team_state_, team_state_.world_pes[rank], ServiceId::collectives,
                            [&](Writer& out) {
                              encode(out, step);
                              encode(out, reason);
                            });
  }
}

inline Collectives::Outcome Collectives::end(Slot& slot) {
  Outcome outcome{std::exchange(slot.collective, nullptr), std::move(slot.error), slot.waiting};
  slot.error = nullptr;
  for (const Early& early : slot.early) unpin_all(early.pins);
  slot.early.clear();
  slot.schedule.reset();
  if (std::exchange(slot.expects, false)) fastboxes_->end_expecting();
  slot.ended = true;
  while (std::exchange(this->slot(oldest_).ended, false)) ++oldest_;
  return outcome;
}

inline void Collectives::report(Outcome& outcome) {
  outcome.collective->finish(std::move(outcome.error));
  if (outcome.waiting == Waiting::at_once) return;
  Activity& activity = messenger_.activity();
  if (team_state_.owner != nullptr) team_state_.owner->unpin();
  activity.finish(activity.background);
}

void warn_of_blocking(Call call) noexcept {
  const Worker* worker = Worker::current();
  if (worker == nullptr || worker->fiber() == nullptr) return;
  warn_once(Warning::blocking_call,
            fmt::format("{} was called from a task or handler, where the order of collectives "
                        "can differ between PEs (LAMELLAR_BLOCKING_CALL_WARNING=false hides this)",
                        name_of(call)));
}

}  // namespace lamellar::detail
