#pragma once

#include <cstdint>

#include <lamellar/team.hpp>

namespace lamellar::simulation {

/// One PE's program: a random use of each protocol. Since all PEs are in one process, it checks
/// them against what has really happened on the others. A broken promise ends the process.
void exercise_protocols(const Team& world, std::uint64_t seed);

}  // namespace lamellar::simulation
