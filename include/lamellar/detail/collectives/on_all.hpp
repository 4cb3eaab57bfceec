#pragma once

#include <cstdint>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/support/function_ref.hpp>

namespace lamellar::detail {

/// Collective. Gives the sum of what `work` gives on the members. If it throws on any, this throws
/// on all: the same exception there, and Error elsewhere.
LAMELLAR_EXPORT std::uint64_t on_all(TeamState& team, Signature signature,
                                     FunctionRef<std::uint64_t()> work);

/// The same for work that gives nothing.
inline void run_on_all(TeamState& team, Signature signature, FunctionRef<void()> work) {
  on_all(team, signature, [&] {
    work();
    return 0U;
  });
}

}  // namespace lamellar::detail
