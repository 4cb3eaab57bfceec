#pragma once

#include <cstddef>

#include <lamellar/pe.hpp>

namespace lamellar {

/// For `Team::subteam`: the ranks `start`, `start + stride`, and so on, `count` in all.
struct StridedArch {
  Pe start = 0;
  std::size_t stride = 1;
  std::size_t count = 0;
};

/// For `Team::subteam`: `count` ranks in a row, from `start`.
struct BlockedArch {
  Pe start = 0;
  std::size_t count = 0;
};

}  // namespace lamellar
