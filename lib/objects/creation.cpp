#include <fmt/format.h>

#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/error.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/messaging/loop_wait.hpp"
#include "lib/objects/registry.hpp"

namespace lamellar::detail {
namespace {

/// With `may_retry` it gives an empty handle on all members if memory was lacking.
Handle try_to_create(TeamState& team, Signature signature,
                     FunctionRef<std::unique_ptr<Object>()> make, bool may_retry) {
  team.require_member();
  NoSuspendScope::check_wait();
  auto& registry = team.attribute<Registry>();
  run_destructions();
  std::unique_ptr<Object> part;
  Outcome own;
  if (team.my_rank == 0)
    own.count = static_cast<std::uint64_t>(registry.new_id(ObjectScope::members));
  try {
    part = make();
  } catch (...) {
    own.error = std::current_exception();
  }

  const Agreement agreement = agree(team, signature, own);
  if (may_retry && agreement.out_of_memory) return {};
  if (own.error) std::rethrow_exception(own.error);
  if (agreement.failed) {
    const std::string reason =
        fmt::format("PE {} could not make its part: {}", agreement.rank, agreement.reason);
    if (agreement.out_of_memory) throw OutOfMemory(reason);
    throw Error(reason);
  }

  Handle handle = registry.add(std::move(part), ObjectId{agreement.count}, team);
  // No member may name the object before all know it.
  barrier(team, signature);
  return handle;
}

}  // namespace

Handle create_object(TeamState& team, Signature signature,
                     FunctionRef<std::unique_ptr<Object>()> make) {
  return try_to_create(team, signature, make, false);
}

Handle create_with_storage(TeamState& team, Signature signature,
                           FunctionRef<std::unique_ptr<Object>()> make) {
  if (Handle made = try_to_create(team, signature, make, true); object_of(made) != nullptr)
    return made;
  // An object that was dropped just before may not have given its memory back yet.
  await_destructions(team, signature.call);
  return create_object(team, signature, make);
}

// A loop that makes and drops objects might never wait, and so never destroy them.
void run_destructions() {
  if (current_no_suspend_scope == nullptr) return yield();
  if (Reservation* const entry = entry_of_waiting_loop()) keeping_entry(*entry, [] { yield(); });
}

}  // namespace lamellar::detail
