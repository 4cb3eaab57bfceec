#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/collectives/direct_copies.hpp"
#include "lib/collectives/plan.hpp"
#include "lib/collectives/signature.hpp"
#include "lib/collectives/spin_plan.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {

/// The plans of a collective that needs more than one of the usual ones.
struct CollectiveSchedule {
  Plan first{};  ///< The opening plan, unless one that Collectives keeps is used.
  /// Called when the first has ended, and so all members agree. It may prepare the direct copies.
  std::function<Plan(std::unique_ptr<DirectCopies>&)> second{};
  std::unique_ptr<DirectCopies> direct{};
  /// Called before the first begins. If it throws, no member can get as far as the second.
  std::function<void(CollectiveSchedule&)> prepare{};
};

/// The collectives of one team on one PE. Each takes its number when it is called, and is then
/// advanced by the messages that arrive, so it never needs its caller's thread.
class Collectives {
 public:
  static constexpr std::size_t team_attribute = 2;

  Collectives(Messenger& messenger, TeamState& team, std::size_t barrier_partners);

  /// `first` is one of the plans below, or the schedule's own.
  void start(Collective& collective, const Signature& signature, Waiting waiting, const Plan& first,
             std::unique_ptr<CollectiveSchedule> schedule = nullptr) noexcept;

  /// How far a spin has come.
  struct Spun {
    enum State : std::uint8_t {
      refused,  ///< The collective has yet to `start`.
      stopped,  ///< It must `resume`.
      ended,
    };

    State state = refused;
    std::uint32_t number = 0;
  };
  /// Whether a caller that waits at once may try `spin`. The worker is its own, or null.
  [[nodiscard]] bool may_spin(const Worker* worker) const noexcept {
    return fastboxes_ != nullptr && worker != nullptr && worker->may_spin();
  }
  /// Runs the rounds for as long as their steps come soon, and through the fastboxes. Each carries
  /// `value`. `merge` may change that, or refuse a step by giving false. It is defined in spin.hpp.
  template <std::predicate<const SendRecv&, Bytes> Combine>
  Spun spin(Worker& worker, const Signature& signature, SpinPlan& plan, Bytes value,
            Combine merge) noexcept;
  void resume(Collective& collective, std::uint32_t number) noexcept;

  /// In place of `start`: fails the collective on all with the exception that is being handled.
  void fail_next(const Signature& signature);

  void on_message(Pe source, Reader& in);

  // These never block.

  struct Open {
    std::uint32_t number;
    Call call;
  };
  /// The first that this PE has called and that has not ended. Nothing while it is being advanced.
  [[nodiscard]] std::optional<Open> oldest_open();
  [[nodiscard]] bool has_called(std::uint32_t number) const noexcept {
    return static_cast<std::int32_t>(next_.load(std::memory_order_relaxed) - number) > 0;
  }

  const Hierarchy hierarchy;
  const Plan dissemination;
  const Plan doubling;
  const Plan handshake;  ///< Doubling with no data.
  SpinPlan spun_dissemination;
  SpinPlan spun_doubling;

 private:
  /// A step that came before its round began here. It keeps a pin on what its value refers to.
  struct Early {
    Step step;
    Pe rank;
    std::string value;
    std::vector<Pin> pins;
  };

  struct Slot {
    Collective* collective = nullptr;  // null until this PE calls it
    const Plan* plan = nullptr;
    std::unique_ptr<CollectiveSchedule> schedule;
    Step step;
    Waiting waiting = Waiting::at_once;
    std::size_t round = 0;
    std::size_t awaited = 0;
    bool ended = false;
    bool expects = false;  // steps in the fastboxes
    std::exception_ptr error;
    std::vector<Early> early;
  };

  /// How a collective has ended, to be reported once the lock is free.
  struct Outcome {
    Collective* collective;
    std::exception_ptr error;
    Waiting waiting;
  };

  Slot& slot(std::uint32_t number) LAMELLAR_REQUIRES(lock_);
  Slot& next_slot(Collective& collective, const Signature& signature, Waiting waiting,
                  const Plan& first) LAMELLAR_REQUIRES(lock_);
  void double_slots() LAMELLAR_REQUIRES(lock_);
  void begin(Slot& slot) LAMELLAR_REQUIRES(lock_);
  void begin_round(Slot& slot) LAMELLAR_REQUIRES(lock_);
  void accept_early(Slot& slot) LAMELLAR_REQUIRES(lock_);
  void send(const Slot& slot, const SendRecv& move) LAMELLAR_REQUIRES(lock_);
  template <class Combine>
  bool receive_step(const SpinPlan::Move& move, Step step, bool& has_looked, Combine merge);
  bool await_step(const FastboxPair& fastbox, bool& has_looked) noexcept;
  void stop_spinning(Step step, const SpinPlan& plan, const SpinPlan::Move& move) noexcept
      LAMELLAR_REQUIRES(lock_);
  /// Takes over a collective from its caller. It calls both functions under the lock.
  void launch(FunctionRef<Slot&()> fill_slot, void (Collectives::*go_on)(Slot&)) noexcept
      LAMELLAR_EXCLUDES(lock_);
  bool accept(Slot& slot, const Step& step, Pe rank, Reader& value) const LAMELLAR_REQUIRES(lock_);
  /// True once the collective can end.
  bool advance(Slot& slot) LAMELLAR_REQUIRES(lock_);
  void abort(Slot& slot) LAMELLAR_REQUIRES(lock_);
  Outcome end(Slot& slot) LAMELLAR_REQUIRES(lock_);
  void report(Outcome& outcome) LAMELLAR_EXCLUDES(lock_);

  Messenger& messenger_;
  TeamState& team_state_;
  Fastboxes* const fastboxes_;

  SpinLock lock_{LockRank::collectives};
  // It is written under the lock and read without it only for reports, so relaxed is enough.
  std::atomic<std::uint32_t> next_{0};
  std::uint32_t oldest_ LAMELLAR_GUARDED_BY(lock_) = 0;  // all before it have ended
  std::uint32_t slot_mask_ LAMELLAR_GUARDED_BY(lock_) = 3;
  std::vector<Slot> slots_ LAMELLAR_GUARDED_BY(lock_);  // a ring, by number
};

inline RankInfo rank_info_of(const TeamState& team) {
  return {team.my_rank, team.size, &team.attribute<Collectives>().hierarchy};
}

/// Hands each collective message to the team that it was sent on.
class CollectiveService final : public Service {
 public:
  void on_message(Pe source, Reader& in) override {
    in.team->attribute<Collectives>().on_message(source, in);
  }
};

}  // namespace lamellar::detail
