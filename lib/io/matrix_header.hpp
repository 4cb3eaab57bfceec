#pragma once

#include <cstdint>
#include <optional>

#include "lib/io/dialect.hpp"
#include "lib/io/text.hpp"

// The start of a Matrix Market file.
namespace lamellar::detail {

/// Reads the banner and the size line, and leaves the cursor at the first entry. A file with no
/// banner continues `first`, if that has one, and otherwise gives nothing. The columns are the two
/// indices, unless it is an array, and then the value if there is one and it is wanted.
std::optional<Dialect> read_matrix_heading(TextCursor& sample, bool wants_values,
                                           const Dialect* first);

/// Throws Error unless indices that count from 1 are within the matrix.
void check_entry(const MatrixHeader& header, std::uint64_t row, std::uint64_t col);

}  // namespace lamellar::detail
