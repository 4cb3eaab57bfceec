#pragma once

#include <string_view>

#include <lamellar/detail/collectives/collective.hpp>

namespace lamellar::detail {

/// Throws Error in a task or handler, and wherever else the caller may not wait.
void require_outside_tasks(std::string_view call);

/// Waits for the messages that this PE sent on the team, and for its tasks. Throws Error in a
/// task or handler, which would be waiting for itself.
void wait_all(TeamState& team);

/// Collective. Waits until no member has work that is running, queued or on its way. Throws Error
/// in a task or handler.
void quiesce(TeamState& team, Call call);

/// Collective. Waits for the objects whose last handles have been dropped to be destroyed. Other
/// work may go on meanwhile, and then this gives up after a while.
void await_destructions(TeamState& team, Call call);

}  // namespace lamellar::detail
