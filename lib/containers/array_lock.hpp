#pragma once

#include <lamellar/detail/array_part.hpp>
#include <lamellar/error.hpp>

#include "lib/objects/object_lock.hpp"

namespace lamellar::detail {

/// Whether the calling task holds a read guard, beside which it may start reads. Throws Error if it
/// holds one that the operation could wait for, or that another PE's operation could meanwhile.
inline bool check_own_guard(ArrayPart& part, Access access) {
  const std::optional<Access> held = has_guards(part.kind) ? own_access(part) : std::nullopt;
  if (held && (held != Access::read || access != Access::read)) {
    throw Error(
        "this task holds a guard of the array, or is in a loop over it, and the operation could "
        "deadlock with that; let go of it first");
  }
  return held.has_value();
}

}  // namespace lamellar::detail
