#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/bootstrap/host_layout.hpp"

namespace lamellar::detail {

/// The PEs in rows of about √P, so that any PE reaches any other in two hops: along its own row,
/// and then along the column. A host with enough PEs is a row; smaller hosts share one, and a much
/// larger host is cut up. Rows may differ in length.
class Grid {
 public:
  explicit Grid(const HostLayout& layout);

  [[nodiscard]] std::size_t num_pes() const noexcept { return places_.size(); }
  [[nodiscard]] std::size_t num_rows() const noexcept { return row_begins_.size() - 1; }
  [[nodiscard]] std::size_t column_of(Pe pe) const noexcept { return places_[pe].column; }

  [[nodiscard]] std::span<const std::uint32_t> row_of(Pe pe) const noexcept {
    const std::size_t row = places_[pe].row;
    return std::span(by_row_).subspan(row_begins_[row], row_begins_[row + 1] - row_begins_[row]);
  }

  /// The PE that forwards from one to the other, which may be either of them. It is in the row of
  /// `from`. A short row wraps round, so its PEs serve several columns of a long one.
  [[nodiscard]] Pe next_hop(Pe from, Pe to) const noexcept {
    const auto row = row_of(from);
    return row[column_of(to) % row.size()];
  }

  /// Those that a PE forwards to, in order.
  [[nodiscard]] std::vector<Pe> served_by(Pe pe) const;

  /// Those, and the PEs of its row, in order.
  [[nodiscard]] std::vector<Pe> neighbours_of(Pe pe) const;

 private:
  struct Place {
    std::uint16_t row;
    std::uint16_t column;
  };

  std::vector<std::uint32_t> by_row_;
  std::vector<std::size_t> row_begins_{0};  // in `by_row_`, and then its end
  std::vector<Place> places_;
};

}  // namespace lamellar::detail
