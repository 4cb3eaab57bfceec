#pragma once

#include <lamellar/detail/executor/spawned_task.hpp>

namespace lamellar::detail {

/// Sets what `current_world` gives; null for none.
void set_current_world(TeamState* world) noexcept;

}  // namespace lamellar::detail
