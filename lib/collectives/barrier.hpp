#pragma once

#include <lamellar/detail/collectives/collective.hpp>

namespace lamellar::detail {

// All first send what any thread has buffered.

/// The program's own.
void barrier(TeamState& team, Where where);
/// One that is part of another call.
void barrier(TeamState& team, const Signature& signature);
Future<void> async_barrier(TeamState& team);

}  // namespace lamellar::detail
