#include "lib/messaging/current_world.hpp"

#include <atomic>

#include <lamellar/error.hpp>

namespace lamellar::detail {
namespace {

std::atomic<TeamState*> world_group{nullptr};

}  // namespace

void set_current_world(TeamState* world) noexcept { world_group = world; }

TeamState& current_world() {
  TeamState* const team = world_group;
  if (team == nullptr) throw Error("this call needs a World, and the process has none");
  return *team;
}

}  // namespace lamellar::detail
