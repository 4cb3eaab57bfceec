#include <lamellar/detail/objects/darc_part.hpp>

#include "lib/objects/registry.hpp"

namespace lamellar::detail {

namespace {

/// Only the root's count tells whether the object lives, as it never comes back from zero.
struct AskRoot : RuntimeHandler {
  Handle operator()(Context& here, ObjectId wanted) const {
    const Handle held = current_world().attribute<Registry>().hold_if_held(wanted);
    const auto* object = static_cast<const Object*>(object_of(held));
    const bool is_member = object != nullptr && object->team_state().rank_of(here.source_pe()) !=
                                                    object->team_state().size;
    return is_member ? held : Handle();
  }
};

}  // namespace

Handle upgrade(ObjectId id) {
  if (id == ObjectId{}) return {};
  TeamState& world = current_world();
  auto& registry = world.attribute<Registry>();
  Handle handle = registry.hold_if_held(id);
  if (object_of(handle) == nullptr && registry.root_of(id) != world.my_rank) {
    NoSuspendScope::check_wait();
    handle = Team(world).exec_am_pe(registry.root_of(id), AskRoot{}, id).get();
  }
  if (object_of(handle) == nullptr || part_of<Object>(handle).is_converting) return {};
  return handle;
}

}  // namespace lamellar::detail
