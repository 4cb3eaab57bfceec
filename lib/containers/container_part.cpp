#include <fmt/format.h>

#include <lamellar/detail/containers/container_part.hpp>
#include <lamellar/error.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/quiescence.hpp"

namespace lamellar::detail {

void require_outside_loops(const ContainerPart& part) {
  if (part.is_in_whole_call) throw Error("its for_each or erase_if has not ended");
}

namespace {

/// The team of the innermost call on a whole container that this thread is in. Such calls are
/// refused in tasks, so they nest as the thread's stack does.
thread_local const TeamState* enclosing_team = nullptr;

class WholeCall {
 public:
  WholeCall(ContainerPart& part, Call call) : part_(part), outer_team_(enclosing_team) {
    const TeamState& team = part.team_state();
    const bool counts_differ = outer_team_ != nullptr && outer_team_->size > 1 && team.size > 1;
    if (counts_differ || part.is_in_whole_call.exchange(true)) {
      throw Error(
          fmt::format("{} is collective, and cannot be called for each entry in a for_each or "
                      "erase_if; call it before the loop, or use local_size()",
                      name_of(call)));
    }
    if (outer_team_ == nullptr || team.size > 1) enclosing_team = &team;
  }
  WholeCall(const WholeCall&) = delete;
  WholeCall& operator=(const WholeCall&) = delete;
  ~WholeCall() {
    enclosing_team = outer_team_;
    part_.is_in_whole_call = false;
  }

 private:
  ContainerPart& part_;
  const TeamState* const outer_team_;
};

}  // namespace

std::uint64_t when_quiet(ContainerPart& part, Signature signature,
                         FunctionRef<std::uint64_t()> work) {
  require_outside_tasks(name_of(signature.call));
  const WholeCall whole(part, signature.call);
  const NoSuspendScope::Pause outside_outer_loops_lock;
  quiesce(part.team_state(), signature.call);
  return on_all(part.team_state(), signature, work);
}

std::uint64_t between_visits(ContainerPart& part, Call call, FunctionRef<void()> begin,
                             FunctionRef<std::uint64_t()> work) {
  require_outside_tasks(name_of(call));
  const WholeCall whole(part, call);
  const NoSuspendScope::Pause outside_outer_loops_lock;
  TeamState& team = part.team_state();
  quiesce(team, call);
  run_on_all(team, {.call = call}, begin);
  const std::uint64_t sum = on_all(team, {.call = call}, work);
  quiesce(team, call);
  return sum;
}

}  // namespace lamellar::detail
