#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include <lamellar/team.hpp>

namespace lamellar {

/// What a NumPy file holds.
struct NpyInfo {
  std::string dtype;  ///< As NumPy prints it, such as "float32".
  std::vector<std::size_t> shape;
  bool fortran_order = false;
};

/// Collective. Reads only the header, for a program that chooses its element type by the file. It
/// fails as `load_npy` does.
[[nodiscard]] LAMELLAR_EXPORT NpyInfo read_npy_info(const Team& team,
                                                    const std::filesystem::path& path);

}  // namespace lamellar
