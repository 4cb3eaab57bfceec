#pragma once

#include <lamellar/detail/collectives/collective.hpp>

namespace lamellar::detail {

// Both first send what any thread has buffered.
void barrier(TeamState& team, const Signature& signature);
Future<void> async_barrier(TeamState& team);

}  // namespace lamellar::detail
