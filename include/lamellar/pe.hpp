#pragma once

#include <cstddef>

namespace lamellar {

/// The rank of a processing element: one process of the job, counted from 0.
using Pe = std::size_t;

}  // namespace lamellar
