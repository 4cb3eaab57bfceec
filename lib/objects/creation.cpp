#include <chrono>

#include <fmt/core.h>

#include <lamellar/detail/creation.hpp>
#include <lamellar/detail/elementwise.hpp>
#include <lamellar/error.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/collectives/signature.hpp"
#include "lib/objects/registry.hpp"

namespace lamellar::detail {

Handle create_object(Group& group, Signature signature,
                     FunctionRef<std::unique_ptr<Object>()> make) {
  group.require_member();
  Registry& registry = *group.registry;
  run_destructions();
  std::unique_ptr<Object> part;
  Outcome own;
  if (group.my_rank == 0) own.count = static_cast<std::uint64_t>(registry.new_id(Reach::members));
  try {
    part = make();
  } catch (...) {
    own.error = std::current_exception();
  }

  const Verdict verdict = agree(group, signature, own);
  if (own.error) std::rethrow_exception(own.error);
  if (verdict.failed) {
    const std::string reason =
        fmt::format("PE {} could not make its part: {}", verdict.rank, verdict.reason);
    if (verdict.out_of_memory) throw OutOfMemory(reason);
    throw Error(reason);
  }

  Handle handle = registry.add(std::move(part), ObjectId{verdict.count}, group);
  // No member may name the object before all know it.
  barrier(group, signature);
  return handle;
}

Handle create_with_storage(Group& group, Signature signature,
                           FunctionRef<std::unique_ptr<Object>()> make) {
  try {
    return create_object(group, signature, make);
  } catch (const OutOfMemory&) {
    // An object that was dropped just before may not have given its memory back yet.
    await_destructions(group, signature.call);
    return create_object(group, signature, make);
  }
}

// A loop that makes and drops objects might never wait, and so never destroy them.
void run_destructions() { yield(); }

Handle convert_object(Handle& handle, Call call, FunctionRef<void()> change) {
  const Object& object = part_of<Object>(handle);
  Group& group = object.group();
  quiesce(group, call);

  // Each member but the root keeps one pin elsewhere. More than that are messages on other teams,
  // or notices, which are waited for; but a handler may hold one for ever.
  using namespace std::chrono_literals;
  constexpr int most_waves = 2000;
  std::optional<std::uint64_t> arrivals_when_still;
  for (int wave = 0; wave < most_waves; ++wave) {
    group.messenger->flush_all();
    const Object::Holders own = object.holders();
    const std::array sums{own.pins, own.arrivals, own.handles - 1};
    const auto [pins, arrivals, others] = all_reduce_now(group, sums, op::sum, call);
    if (pins != group.size - 1) {
      arrivals_when_still.reset();
      sleep_for(wave * 5us);
    } else if (std::exchange(arrivals_when_still, arrivals) != arrivals) {
      continue;
    } else if (others == 0) {
      change();
      barrier(group, {.call = call});
      return std::move(handle);
    } else {
      const Pe holder =
          all_reduce_now(group, own.handles > 1 ? group.my_rank : group.size, op::min, call);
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
