#pragma once

#include <memory>

#include <lamellar/detail/support/function_ref.hpp>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// Gives the segment that `make` registers for the program's own memory, or null if the network
/// refuses that, as a card does some files' mappings. The bytes must then pass through buffers,
/// which the first refusal warns of. The thread must hold no lock.
std::unique_ptr<Segment> try_to_register(FunctionRef<std::unique_ptr<Segment>()> make);

}  // namespace lamellar::detail
