#include "lib/messaging/current_world.hpp"

#include <atomic>

#include <lamellar/error.hpp>

namespace lamellar::detail {
namespace {

std::atomic<Group*> world_group{nullptr};

}  // namespace

void set_current_world(Group* world) noexcept { world_group = world; }

Group& current_world() {
  Group* const group = world_group;
  if (group == nullptr) throw Error("this call needs a World, and the process has none");
  return *group;
}

}  // namespace lamellar::detail
