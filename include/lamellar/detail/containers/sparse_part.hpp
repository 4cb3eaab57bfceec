// What a SparseMatrix's templates see of the library. Only the loop of a product knows the types.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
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

/// One PE's rows, compressed. A *ghost* is a column that it uses and whose element of a vector is
/// on another PE. Local column indices count the ghosts before its own columns, all of those, and
/// then the ghosts after, so they rise as the global ones do.
struct SparseBand {
  [[nodiscard]] std::uint64_t index_in(const Pages& indices, std::size_t at) const noexcept {
    return is_wide ? indices.as<std::uint64_t>()[at] : indices.as<std::uint32_t>()[at];
  }

  [[nodiscard]] std::size_t stored_rows() const noexcept {
    return skips_empty_rows ? filled_rows.size() : rows.size();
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
  bool is_wide = false;  ///< The offsets and the columns have 64 bits, and not 32.
  Pages offsets;
  Pages columns;
  Pages values;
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

/// Sets `y[i]` for some stored rows `i`. The element for local column `j` is `x[j - shift]`.
using MultiplyRows = FunctionRef<void(Slice, const std::byte* x, std::size_t shift, std::byte* y)>;

// These are collective.
LAMELLAR_EXPORT Handle make_sparse(TeamState& team, Call call, SparseShape shape,
                                   FunctionRef<void(VisitEntry)> give_entries,
                                   CombineValues combine);
LAMELLAR_EXPORT Handle load_sparse(TeamState& team, const FileSource& source, ColumnType value,
                                   CombineValues add);
LAMELLAR_EXPORT void save_sparse(const SparsePart& part, const std::filesystem::path& path);
LAMELLAR_EXPORT Handle transpose_sparse(const SparsePart& part);
LAMELLAR_EXPORT void multiply_sparse(const Handle& matrix, const ProductVector& x,
                                     const ProductVector& y, const void* zero,
                                     MultiplyRows multiply);

/// Both throw Error for a row that is out of range.
LAMELLAR_EXPORT Pe owner_of_row(const SparsePart& part, std::uint64_t row);
[[noreturn]] LAMELLAR_EXPORT void throw_bad_band_row(std::uint64_t row, std::uint64_t rows);

/// For a `mul` that takes two of one type, both become their common type.
template <class Mul, class T, class X>
decltype(auto) multiply_entry(const Mul& mul, const T& entry, const X& x) {
  if constexpr (std::invocable<const Mul&, const T&, const X&>) {
    return mul(entry, x);
  } else {
    using Common = std::common_type_t<T, X>;
    return mul(static_cast<Common>(entry), static_cast<Common>(x));
  }
}

/// Each row is added up from its first column, so no division of the work changes a bit.
template <class Index, class T, class X, class Y, class Ring>
void multiply_rows(const SparseBand& band, Slice rows, const X* x, std::size_t shift, Y* y,
                   const Ring& ring) {
  const Index* const offsets = band.offsets.as<Index>().data();
  const Index* const columns = band.columns.as<Index>().data();
  const T* const values = band.values.as<T>().data();
  const auto zero = static_cast<Y>(ring.zero);
  std::size_t entry = offsets[rows.begin];
  for (std::size_t row = rows.begin; row < rows.end; ++row) {
    Y sum = zero;
    for (const std::size_t end = offsets[row + 1]; entry < end; ++entry) {
      const auto product =
          static_cast<Y>(multiply_entry(ring.mul, values[entry], x[columns[entry] - shift]));
      sum = static_cast<Y>(ring.add(sum, product));
    }
    y[row] = sum;
  }
}

}  // namespace lamellar::detail
