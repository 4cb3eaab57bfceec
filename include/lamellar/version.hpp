#pragma once

#include <string>
#include <vector>

#include <lamellar/detail/support/export.hpp>

namespace lamellar {

/// The library's version, as "major.minor.patch". Needs no World.
[[nodiscard]] LAMELLAR_EXPORT std::string version();

/// The values of `LAMELLAR_BACKEND` that this build can run. Needs no World.
[[nodiscard]] LAMELLAR_EXPORT std::vector<std::string> available_backends();

/// The back end of a job on several hosts when none is named; `shmem` if no network is built. Needs
/// no World.
[[nodiscard]] LAMELLAR_EXPORT std::string compiled_default_backend();

}  // namespace lamellar
