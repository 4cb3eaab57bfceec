#pragma once

#include "lib/containers/array/bucketing.hpp"

// Lets many workers use one part at once.
namespace lamellar::detail {

/// The locks that suit a part on this PE.
StripedLock stripes_for(const TeamState& team, const ArrayPart& part);

/// Has that many operations applied. Sorting them by stripe takes time, so unless another thread
/// is busy with the part, `all_at_once` is called under all its locks.
void lock_all_or_sort(ArrayPart& part, std::size_t count, FunctionRef<void()> all_at_once,
                      FunctionRef<void()> by_stripes);

/// Applies the work under the locks of its elements, which are all `among` those stripes. The
/// operations on one keep their order. False, having done nothing, if a guard is in the way.
bool try_apply(ArrayPart& part, const Operation& operation, const Work& work, StripeSet among = {});

}  // namespace lamellar::detail
