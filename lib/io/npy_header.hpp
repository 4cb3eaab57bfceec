#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/detail/io/npy_type.hpp>

// The start of a .npy file: a magic string, a version, a length, and that much of a Python
// dictionary. The elements follow it.
namespace lamellar::detail {

/// The most of a file that its header may take.
inline constexpr std::size_t npy_header_limit = std::size_t{1} << 17;

struct NpyHeader {
  NpyType type{};
  bool swapped = false;  ///< Its byte order is not this machine's.
  bool fortran_order = false;
  std::vector<std::uint64_t> shape;
  std::uint64_t data_offset = 0;
  /// The bits of a `long double`'s significand where it was written; 0 if the header does not say.
  std::uint64_t long_double_digits = 0;
};

/// Whether its numbers are `long double`s, to which NumPy gives one name whatever their format.
constexpr bool is_long_double(NpyType type) noexcept {
  return (type.kind == 'f' && type.size == 16) || (type.kind == 'c' && type.size == 32);
}

/// Reads versions 1 to 3 from the start of a file. Throws Error with the cause.
NpyHeader parse_npy_header(std::string_view start);

/// Version 1, in this machine's byte order, padded so that the elements are aligned.
std::string format_npy_header(NpyType type, const std::vector<std::uint64_t>& shape);

/// As NumPy prints it, such as "float64".
std::string name_of(NpyType type);

}  // namespace lamellar::detail
