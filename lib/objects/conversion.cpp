// Changes the kind of an object, once each member holds the only handle to it.
#include <chrono>
#include <memory>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/error.hpp>
#include <lamellar/task.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/objects/registry.hpp"

namespace lamellar::detail {

Handle convert_object(Handle& handle, Call call, FunctionRef<void()> change) {
  auto& object = part_of<Object>(handle);
  TeamState& team = object.team_state();
  quiesce(team, call);
  object.is_converting = true;
  const auto end = [](Object* converted) { converted->is_converting = false; };
  std::unique_ptr<Object, decltype(end)> converting(&object, end);

  // Each member but the root keeps one pin elsewhere. More than that are messages on other teams,
  // or control messages, which are waited for; but a handler may hold one for ever.
  using namespace std::chrono_literals;
  constexpr int most_waves = 2000;
  std::optional<std::uint64_t> arrivals_when_still;
  for (int wave = 0; wave < most_waves; ++wave) {
    team.attribute<Messenger>().flush_all();
    const Object::Holders own = object.holders();
    const std::array sums{own.pins, own.arrivals, own.handles - 1};
    const auto [pins, arrivals, others] = all_reduce_now(team, sums, op::sum, call);
    if (pins != team.size - 1) {
      arrivals_when_still.reset();
      sleep_for(wave * 5us);
    } else if (std::exchange(arrivals_when_still, arrivals) != arrivals) {
      continue;
    } else if (others == 0) {
      change();
      converting.reset();
      barrier(team, {.call = call});
      return std::move(handle);
    } else {
      const Pe holder =
          all_reduce_now(team, own.handles > 1 ? team.my_rank : team.size, op::min, call);
      throw Error(
          fmt::format("{} needs the only handle on each PE, but PE {} holds another handle, part "
                      "or guard of the object",
                      name_of(call), holder));
    }
  }
  throw Error(
      fmt::format("{} needs the only handle on each PE, but a handler on another team, or another "
                  "thread's buffer, has held one for 10 seconds",
                  name_of(call)));
}

}  // namespace lamellar::detail
