#include "lib/collectives/barrier.hpp"

#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/collectives/spin.hpp"

namespace lamellar::detail {
namespace {

class Barrier : public Collective {
 public:
  void write(Writer& /*out*/, Slice /*slice*/) const final {}
  void merge(Reader& /*in*/, Slice /*slice*/, Merge /*merge*/) final {}

  void start(TeamState& team, const Signature& signature, Waiting waiting) {
    team.attribute<Collectives>().start(*this, signature, waiting,
                                        team.attribute<Collectives>().dissemination);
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

[[gnu::noinline]] void wait_in_barrier(TeamState& team, const Signature& signature,
                                       Collectives::Spun spun) {
  BlockingBarrier barrier;
  if (spun.state == Collectives::Spun::stopped) {
    team.attribute<Collectives>().resume(barrier, spun.number);
  } else {
    barrier.start(team, signature, Waiting::at_once);
  }
  barrier.waiter.wait();
  if (barrier.error) rethrow_at(barrier.error);
}

[[gnu::always_inline]] inline void run_barrier(TeamState& team, const Signature& signature) {
  team.require_member();
  team.attribute<Messenger>().flush_all();
  auto& collectives = team.attribute<Collectives>();
  Collectives::Spun spun;
  if (Worker* const worker = Worker::current(); collectives.may_spin(worker)) [[likely]] {
    team.attribute<Messenger>().note_spin();
    spun = collectives.spin(*worker, signature, collectives.spun_dissemination, {},
                            [](const SendRecv& /*move*/, Bytes /*value*/) { return true; });
  }
  if (spun.state != Collectives::Spun::ended) wait_in_barrier(team, signature, spun);
}

constexpr Signature plain_barrier;

}  // namespace

void barrier(TeamState& team, Where where) {
  const WaitSite site("barrier", where);
  run_barrier(team, plain_barrier);
}

void barrier(TeamState& team, const Signature& signature) { run_barrier(team, signature); }

Future<void> async_barrier(TeamState& team) {
  team.require_member();
  NoSuspendScope::check_send();
  team.attribute<Messenger>().flush_all();
  auto* barrier = new FutureBarrier;
  barrier->start(team, {}, Waiting::later);
  return Future<void>(barrier);
}

void refuse(TeamState& team, const Signature& signature, const std::string& reason) {
  barrier(team, signature);
  throw Error(reason);
}

void fail_call(TeamState& team, const Signature& signature) {
  team.require_member();
  team.attribute<Collectives>().fail_next(signature);
}

void check_call(TeamState& team, const Signature& signature) {
  team.require_member();
  NoSuspendScope::check_send();
  if (signature.call == Call::all_to_all && signature.size != team.size) {
    refuse(team, signature,
           fmt::format("all_to_all needs one entry for each of the {} members, not {}", team.size,
                       signature.size));
  }
  if (signature.root < team.size) return;
  refuse(team, signature,
         fmt::format("there is no PE {} to be the root of {}: the team has PEs 0 to {}",
                     static_cast<std::ptrdiff_t>(signature.root), name_of(signature.call),
                     team.size - 1));
}

}  // namespace lamellar::detail
