#include <fmt/format.h>

#include <lamellar/detail/containers/container_part.hpp>
#include <lamellar/error.hpp>
#include <lamellar/hash.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/quiescence.hpp"

namespace lamellar::detail {

void require_outside_loops(const ContainerPart& part) {
  if (part.is_in_whole_call) throw Error("its for_each or erase_if has not ended");
}

namespace {

/// The innermost call on a whole container of several members that this thread is in. Such calls
/// are refused in tasks, so they nest as the thread's stack does.
struct EnclosingCall {
  const TeamState* team = nullptr;
  bool has_equal_counts = false;  ///< It is a loop, and its members can stay in step.
};
thread_local EnclosingCall enclosing;

class WholeCall {
 public:
  WholeCall(ContainerPart& part, Call call) : part_(part) {
    const TeamState& team = part.team_state();
    const bool is_in_step = outer_.team == nullptr || team.size == 1 ||
                            (outer_.team == &team && outer_.has_equal_counts);
    if (!is_in_step || part.is_in_whole_call.exchange(true)) {
      throw Error(
          fmt::format("{} is collective, and cannot be called for each entry in a for_each or "
                      "erase_if; call it before the loop, or use local_size()",
                      name_of(call)));
    }
    if (team.size > 1) enclosing = {&team};
  }
  WholeCall(const WholeCall&) = delete;
  WholeCall& operator=(const WholeCall&) = delete;
  ~WholeCall() {
    enclosing = outer_;
    part_.is_in_whole_call = false;
  }

 private:
  ContainerPart& part_;
  const EnclosingCall outer_ = enclosing;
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

std::uint64_t between_visits(ContainerPart& part, Call call, FunctionRef<std::size_t()> begin,
                             FunctionRef<std::uint64_t()> work) {
  require_outside_tasks(name_of(call));
  const WholeCall whole(part, call);
  const NoSuspendScope::Pause outside_outer_loops_lock;
  TeamState& team = part.team_state();
  quiesce(team, call);
  // The sum of the counts' hashes tells every member whether they are equal.
  std::uint64_t own = 0;
  const std::uint64_t all = on_all(team, {.call = call}, [&] { return own = mix(begin()); });
  if (team.size > 1) enclosing.has_equal_counts = all == own * team.size;
  const std::uint64_t sum = on_all(team, {.call = call}, work);
  quiesce(team, call);
  return sum;
}

}  // namespace lamellar::detail
