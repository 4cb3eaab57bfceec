#include <fmt/format.h>

#include <lamellar/detail/creation.hpp>
#include <lamellar/error.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/objects/registry.hpp"

namespace lamellar::detail {

Handle create_object(Group& group, Signature signature,
                     FunctionRef<std::unique_ptr<Object>()> make) {
  group.require_member();
  Critical::check_wait();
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
void run_destructions() {
  if (Critical::may_wait()) yield();
}

}  // namespace lamellar::detail
