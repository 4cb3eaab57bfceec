#pragma once

#include <lamellar/detail/collective.hpp>

namespace lamellar::detail {

// Both first send what any thread has buffered.
void barrier(Group& group, const Signature& signature);
Future<void> async_barrier(Group& group);

}  // namespace lamellar::detail
