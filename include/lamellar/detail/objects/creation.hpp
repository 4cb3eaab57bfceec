#pragma once

#include <memory>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/objects/object.hpp>
#include <lamellar/detail/support/function_ref.hpp>

namespace lamellar::detail {

/// Collective. Joins the parts that `make` gives into one distributed object. If it throws on any
/// member this throws on all: the same exception there, and Error or OutOfMemory elsewhere.
LAMELLAR_EXPORT Handle create_object(TeamState& team, Signature signature,
                                     FunctionRef<std::unique_ptr<Object>()> make);

/// The same for parts that take memory from the heap.
Handle create_with_storage(TeamState& team, Signature signature,
                           FunctionRef<std::unique_ptr<Object>()> make);

/// Gives objects that have been dropped a chance to be destroyed.
void run_destructions();

/// Collective. Quiesces the object's team, calls `change` and gives the handle, which is left
/// empty. If any member has a second handle it throws Error on all, and changes nothing.
LAMELLAR_EXPORT Handle convert_object(Handle& handle, Call call, FunctionRef<void()> change);

}  // namespace lamellar::detail
