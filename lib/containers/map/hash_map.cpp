#include <atomic>
#include <bit>

#include <fmt/format.h>

#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/error.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/messaging/messenger.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {

// One worker has only the progress thread to share with, and keeps its one lock for a whole run.
std::size_t count_shards(const TeamState& team) {
  const std::size_t workers = team.attribute<Messenger>().executor().options().workers;
  return workers == 1 ? 1 : std::bit_ceil(4 * workers);
}

// Random, because keys that an earlier run wrote in its table's order would otherwise all land at
// one end of this run's.
std::uint64_t new_salt() noexcept {
  static std::atomic<std::uint64_t> next{random_bits()};
  return next++;
}

void throw_unequal_key() {
  throw Error(
      "this key is not equal to itself, as one that holds a NaN is not, so a HashMap could never "
      "find it");
}

void require_outside_loops(const MapBase& map) {
  if (map.is_in_whole_call) throw Error("its for_each or erase_if has not ended");
}

namespace {

/// The team of the innermost call on a whole map that this thread is in. Such calls are refused in
/// tasks, so they nest as the thread's stack does.
thread_local const TeamState* enclosing_team = nullptr;

class WholeCall {
 public:
  WholeCall(MapBase& map, Call call) : map_(map), outer_team_(enclosing_team) {
    const TeamState& team = map.team_state();
    const bool counts_differ = outer_team_ != nullptr && outer_team_->size > 1 && team.size > 1;
    if (counts_differ || map.is_in_whole_call.exchange(true)) {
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
    map_.is_in_whole_call = false;
  }

 private:
  MapBase& map_;
  const TeamState* const outer_team_;
};

}  // namespace

std::uint64_t between_visits(MapBase& map, Call call, FunctionRef<void()> begin,
                             FunctionRef<std::uint64_t()> work) {
  require_outside_tasks(name_of(call));
  const WholeCall whole(map, call);
  const NoSuspendScope::Pause outside_outer_loops_lock;
  TeamState& team = map.team_state();
  quiesce(team, call);
  on_all(team, {.call = call}, [&] {
    begin();
    return 0U;
  });
  const std::uint64_t sum = on_all(team, {.call = call}, work);
  if (call != Call::map_size && call != Call::map_clear) quiesce(team, call);
  return sum;
}

void catch_up(const TeamState& team) { team.attribute<Messenger>().catch_up(); }

}  // namespace lamellar::detail
