#pragma once

#include <memory>
#include <type_traits>

namespace lamellar::detail {

template <auto Destroy>
struct DestroyBy {
  void operator()(auto* handle) const noexcept { Destroy(handle); }
};

/// A handle of a C library, with the function that destroys it.
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, DestroyBy<Destroy>>;

}  // namespace lamellar::detail
