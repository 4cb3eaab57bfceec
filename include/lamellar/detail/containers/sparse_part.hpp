// What a SparseMatrix's templates see of the library.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/array_part.hpp>
#include <lamellar/detail/memory/pages.hpp>
#include <lamellar/detail/objects/object.hpp>
#include <lamellar/detail/support/cells.hpp>
#include <lamellar/files.hpp>
#include <lamellar/promise.hpp>

namespace lamellar::detail {

struct SparseShape {
  std::uint64_t rows = 0;
  std::uint64_t cols = 0;
  ColumnType value;
};

/// A second copy of a band's entries, for columns that are scattered. Those of each task are cut by
/// their columns into tiles, so that a product walks x from end to end and scatters over a short
/// run of y instead.
struct SparseTiles {
  static constexpr std::size_t width = 1024;
  static constexpr std::size_t most_rows = std::size_t{64} << 10;

  struct Place {
    std::uint16_t row;
    std::uint16_t column;
  };

  std::vector<std::size_t> first_rows;  ///< Of the tasks.
  std::size_t per_task = 0;
  std::vector<std::uint32_t> ends;  ///< Of each tile's entries; empty if there are no tiles.
  Pages places;  ///< Within their tiles, each of which is in the order of its rows or its columns.
  Pages values;
};

/// Runs of stored rows, in which each has the columns of the one before plus one, as the rows of a
/// stencil on a grid have. A product then reads only the columns of each run's first row.
struct DiagonalRuns {
  struct Start {
    std::size_t row;
    std::size_t in_columns;
  };

  std::vector<Start> starts;  ///< Of each run, and then the end; empty if there are no runs.
  std::vector<std::uint32_t> columns;
};

/// One PE's rows, compressed. A *ghost* is a column that it uses and whose element of a vector is
/// on another PE. Local column indices count the ghosts before its own columns, all of those, and
/// then the ghosts after, so they rise as the global ones do.
struct SparseBand {
  /// The entries by which a product looks ahead, and so the zeros after the last column.
  static constexpr std::size_t look_ahead = 64;

  [[nodiscard]] std::uint64_t index_in(const Pages& indices, std::size_t at) const noexcept {
    return is_wide ? indices.as<std::uint64_t>()[at] : indices.as<std::uint32_t>()[at];
  }

  [[nodiscard]] std::size_t stored_rows() const noexcept {
    return skips_empty_rows ? filled_rows.size() : rows.size();
  }
  [[nodiscard]] std::size_t entries() const noexcept { return index_in(offsets, stored_rows()); }
  [[nodiscard]] std::uint64_t local_columns() const noexcept {
    return own_columns.size() + ghosts.size();
  }
  [[nodiscard]] Slice entries_of_stored(std::size_t stored) const noexcept {
    return {index_in(offsets, stored), index_in(offsets, stored + 1)};
  }
  /// For a row that is counted from the band's first.
  [[nodiscard]] Slice entries_of(std::uint64_t row) const noexcept {
    if (!skips_empty_rows) return entries_of_stored(row);
    const auto found = std::ranges::lower_bound(filled_rows, row);
    if (found == filled_rows.end() || *found != row) return {};
    return entries_of_stored(static_cast<std::size_t>(found - filled_rows.begin()));
  }

  /// Whether the tile from that local column has no ghost, and so can read x where it lies.
  [[nodiscard]] bool is_own_tile(std::uint64_t first) const noexcept {
    return first >= ghosts_before &&
           first + SparseTiles::width <= ghosts_before + own_columns.size();
  }

  [[nodiscard]] std::uint64_t column_of(std::size_t entry) const noexcept {
    const std::uint64_t local = index_in(columns, entry);
    if (local < ghosts_before) return ghosts[local];
    const std::uint64_t own = local - ghosts_before;
    return own < own_columns.size() ? own_columns.begin + own : ghosts[local - own_columns.size()];
  }

  Slice rows;
  Slice own_columns;
  std::vector<std::uint64_t> ghosts;
  std::size_t ghosts_before = 0;
  /// Where the rows far outnumber the entries, only those that have any are stored.
  bool skips_empty_rows = false;
  std::vector<std::uint64_t> filled_rows;
  bool is_scattered = false;  ///< Its columns jump about, so the cache seldom has the element of x.
  bool is_wide = false;       ///< The offsets and the columns have 64 bits, and not 32.
  Pages offsets;
  Pages columns;
  Pages values;
  SparseTiles tiles;
  DiagonalRuns diagonals;
};

/// Gives the columns of a band's entries in the whole matrix.
class ColumnIterator {
 public:
  // NOLINTBEGIN(readability-identifier-naming)
  using value_type = std::uint64_t;
  using difference_type = std::ptrdiff_t;
  using iterator_category = std::random_access_iterator_tag;
  // NOLINTEND(readability-identifier-naming)

  ColumnIterator() = default;
  ColumnIterator(const SparseBand& band, std::size_t entry) noexcept
      : entry_(entry), band_(&band) {}

  value_type operator*() const noexcept { return band_->column_of(entry_); }
  value_type operator[](difference_type by) const noexcept { return *(*this + by); }

  ColumnIterator& operator+=(difference_type by) noexcept {
    entry_ += static_cast<std::size_t>(by);
    return *this;
  }
  ColumnIterator& operator-=(difference_type by) noexcept { return *this += -by; }
  ColumnIterator& operator++() noexcept { return *this += 1; }
  ColumnIterator& operator--() noexcept { return *this -= 1; }
  ColumnIterator operator++(int) noexcept { return std::exchange(*this, *this + 1); }
  ColumnIterator operator--(int) noexcept { return std::exchange(*this, *this - 1); }
  friend ColumnIterator operator+(ColumnIterator at, difference_type by) noexcept {
    return at += by;
  }
  friend ColumnIterator operator+(difference_type by, ColumnIterator at) noexcept {
    return at += by;
  }
  friend ColumnIterator operator-(ColumnIterator at, difference_type by) noexcept {
    return at -= by;
  }
  difference_type operator-(const ColumnIterator& other) const noexcept {
    return static_cast<difference_type>(entry_ - other.entry_);
  }
  auto operator<=>(const ColumnIterator&) const = default;

 private:
  std::size_t entry_ = 0;
  const SparseBand* band_ = nullptr;
};

/// What a PE does in each product.
struct ProductPlan {
  struct Send {
    Pe rank;
    std::size_t count;
  };

  std::vector<Send> sends;
  std::vector<std::uint64_t> sent_columns;  ///< For those in turn.
  // Runs of stored rows, each a task.
  std::vector<Slice> interior;  ///< They use no ghost, and so need not wait.
  std::vector<Slice> boundary;
  std::vector<Slice> copied;  ///< The own columns, from the first, that the boundary uses.
  /// Every other product takes the tasks from the end, whose entries are still in the cache.
  bool runs_backwards = false;
};

/// Where a product gathers the elements that the boundary uses, by local column index.
struct GhostBuffer {
  Pages elements;
  std::size_t element_size = 0;
  std::atomic<std::size_t> missing{0};
  Promise<void> arrival;
};

class SparsePart : public Object {
 public:
  explicit SparsePart(SparseShape whole) : shape(whole) {}

  const SparseShape shape;
  std::uint64_t nonzeros = 0;
  std::vector<std::uint64_t> row_starts;  ///< Of each member's band, and then the end.
  SparseBand band;
  ProductPlan plan;
  GhostBuffer buffer;
};

/// Takes a row, a column and a value.
using VisitEntry = FunctionRef<void(std::uint64_t, std::uint64_t, const void*)>;
/// Replaces the first value with its combination with the second. Neither need be aligned.
using CombineValues = FunctionRef<void(void*, const void*)>;

/// One of the arrays of a product.
struct ProductVector {
  ArrayRef array;
  /// Gets or puts some elements, from an index, and waits.
  FunctionRef<void(std::uint64_t, std::span<std::byte>)> transfer;
};

/// Sets `y[i]` for some stored rows `i`. It gets this PE's own elements of x, and the
/// GhostBuffer's, which are null for the interior.
using MultiplyRows =
    FunctionRef<void(Slice, const std::byte* own, const std::byte* gathered, std::byte* y)>;

// These are collective.
LAMELLAR_EXPORT Handle make_sparse(TeamState& team, Call call, SparseShape shape,
                                   FunctionRef<void(VisitEntry)> give_entries,
                                   CombineValues combine);
LAMELLAR_EXPORT Handle load_sparse(TeamState& team, const FileSource& source, ColumnType value);
LAMELLAR_EXPORT void save_sparse(const SparsePart& part, const std::filesystem::path& path);
LAMELLAR_EXPORT Handle transpose_sparse(const SparsePart& part);
LAMELLAR_EXPORT void multiply_sparse(SparsePart& part, const ProductVector& x,
                                     const ProductVector& y, const void* zero,
                                     MultiplyRows multiply);

/// Both throw Error for a row that is out of range.
LAMELLAR_EXPORT Pe owner_of_row(const SparsePart& part, std::uint64_t row);
[[noreturn]] LAMELLAR_EXPORT void throw_bad_band_row(std::uint64_t row, std::uint64_t rows);

}  // namespace lamellar::detail
