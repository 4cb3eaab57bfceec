#pragma once

#include <cstdint>
#include <span>

#include <lamellar/detail/support/cells.hpp>

#include "lib/io/text_reader.hpp"

// Files of entries: Matrix Market files, and for graphs also edge lists.
namespace lamellar::detail {

/// The first two are as the file has them, and the value is 1 where it has none.
using VisitEdge = FunctionRef<void(std::uint64_t, std::uint64_t, double)>;

/// Collective.
EdgeFileInfo read_edges(TeamState& team, const FileSource& source, bool wants_weights,
                        VisitEdge visit);

class MatrixMarketReader {
 public:
  /// Its indices count from 0, and its value has the reader's type.
  using VisitValue = FunctionRef<void(std::uint64_t, std::uint64_t, const NumberBytes&)>;

  /// Collective. Reads the banner and the size line.
  MatrixMarketReader(TeamState& team, const FileSource& source, ColumnType type);

  [[nodiscard]] const MatrixHeader& header() const noexcept { return header_; }
  /// Throws Error about the size line.
  [[noreturn]] void refuse(std::string_view reason) const {
    text_.refuse(header_.size_line, reason);
  }

  /// Collective. Gives each entry to one member, and both of a pair that a symmetry stands for. The
  /// zeros of an array are left out.
  void read(VisitValue visit);

 private:
  void read_coordinates(VisitValue visit);
  void read_array(VisitValue visit);
  void visit_with_mirror(std::uint64_t row, std::uint64_t col, NumberBytes value,
                         VisitValue visit) const;

  TeamState& team_;
  const ColumnType type_;
  TextReader text_;
  MatrixHeader header_;
};

}  // namespace lamellar::detail
