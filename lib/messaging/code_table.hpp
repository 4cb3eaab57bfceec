#pragma once

#include <cstdint>

namespace lamellar::detail {

/// Identifies the builds of the executable and of the runtime, which all PEs must share.
std::uint64_t program_id();

}  // namespace lamellar::detail
