#pragma once

#include <ucs/type/status.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <fmt/format.h>

#include <lamellar/error.hpp>

// What the parts of the UCX plug-in share.
namespace lamellar::detail::ucx {

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              decltype([](Handle handle) { Destroy(handle); })>;

inline void check(ucs_status_t status, std::string_view action) {
  if (status != UCS_OK)
    throw Error(fmt::format("ucx cannot {}: {}", action, ucs_status_string(status)));
}

/// Each transport on each device, for `lamellar-info`.
std::vector<std::string> list_devices();

}  // namespace lamellar::detail::ucx
