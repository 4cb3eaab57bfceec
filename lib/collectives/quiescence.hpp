#pragma once

#include <lamellar/detail/collective.hpp>

namespace lamellar::detail {

/// Waits for the messages that this PE sent on the group, and for its tasks. Throws Error in a
/// task or handler, which would be waiting for itself.
void wait_all(Group& group);

/// Collective. Waits until no member has work that is running, queued or on its way. Throws Error
/// in a task or handler.
void quiesce(Group& group, Call call);

}  // namespace lamellar::detail
