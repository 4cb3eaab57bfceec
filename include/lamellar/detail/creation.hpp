#pragma once

#include <memory>

#include <lamellar/detail/collective.hpp>
#include <lamellar/detail/function_ref.hpp>
#include <lamellar/detail/object.hpp>

namespace lamellar::detail {

/// Collective. Joins the parts that `make` gives into one distributed object. If it throws on any
/// member this throws on all: the same exception there, and Error or OutOfMemory elsewhere.
LAMELLAR_EXPORT Handle create_object(Group& group, Signature signature,
                                     FunctionRef<std::unique_ptr<Object>()> make);

}  // namespace lamellar::detail
