#pragma once

#include <lamellar/detail/containers/matrix_part.hpp>

namespace lamellar::detail {

/// How a matrix lies in a file: as one row after another, or one column.
struct FileOrder {
  [[nodiscard]] std::size_t line_length() const {
    return by_cols ? part.shape.rows : part.shape.cols;
  }

  /// This member's band if that is one run of the file, and else an equal share.
  [[nodiscard]] Slice own_run() const;

  /// Gets or puts a run of the file, and waits for it.
  void transfer(BlockOp op, View run, std::byte* memory) const;

  MatrixPart& part;
  bool by_cols;
};

}  // namespace lamellar::detail
