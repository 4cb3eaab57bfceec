#pragma once

#include <string>
#include <vector>

#include <lamellar/detail/export.hpp>

namespace lamellar {

/// The library's version, as "major.minor.patch". Needs no World.
LAMELLAR_EXPORT std::string version();

/// The values of `LAMELLAR_BACKEND` that this build can run. Needs no World.
LAMELLAR_EXPORT std::vector<std::string> available_backends();

/// The back end that this build gives its widest job when none is named. Needs no World.
LAMELLAR_EXPORT std::string compiled_default_backend();

}  // namespace lamellar
