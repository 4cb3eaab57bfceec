#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <ranges>
#include <span>
#include <utility>

#include <lamellar/array.hpp>
#include <lamellar/detail/containers/sparse_kernels.hpp>
#include <lamellar/op.hpp>
#include <lamellar/team.hpp>

namespace lamellar {

template <class T>
struct SparseEntry {
  std::uint64_t row;
  std::uint64_t col;
  T value;
};

/// What a product does in place of adding and multiplying. A row's result begins as `zero`, and
/// each entry `a` makes it `add(result, mul(a, x))`. The two run on all workers at once, and do not
/// call the runtime.
template <class Add, class Mul, class Zero>
struct Semiring {
  Add add;
  Mul mul;
  Zero zero;
};
template <class Add, class Mul, class Zero>
Semiring(Add, Mul, Zero) -> Semiring<Add, Mul, Zero>;

/// One PE's band of a SparseMatrix. It is valid while a handle to the matrix lives on this PE, and
/// until a checkpoint restores it. Rows are counted from the band's first, and one that is out of
/// range throws Error.
template <class T>
class LocalSparseMatrix {
 public:
  explicit LocalSparseMatrix(const detail::SparseBand& band) noexcept : band_(&band) {}

  [[nodiscard]] std::uint64_t row_begin() const noexcept { return band_->rows.begin; }
  [[nodiscard]] std::uint64_t rows() const noexcept { return band_->rows.size(); }
  [[nodiscard]] std::size_t nonzeros() const noexcept { return band_->entries(); }

  /// A random-access range of a row's column indices in the whole matrix, ascending.
  [[nodiscard]] std::ranges::subrange<detail::ColumnIterator> columns(std::uint64_t row) const {
    const detail::Slice entries = entries_of(row);
    return {detail::ColumnIterator(*band_, entries.begin),
            detail::ColumnIterator(*band_, entries.end)};
  }

  /// The values in those columns.
  [[nodiscard]] std::span<const T> values(std::uint64_t row) const {
    const detail::Slice entries = entries_of(row);
    return band_->values.template as<T>().subspan(entries.begin, entries.size());
  }

 private:
  [[nodiscard]] detail::Slice entries_of(std::uint64_t row) const {
    if (row >= rows()) detail::throw_bad_band_row(row, rows());
    return band_->entries_of(row);
  }

  const detail::SparseBand* band_;
};

/// @cond
template <class T>
inline constexpr bool detail::is_view<LocalSparseMatrix<T>> = true;
/// @endcond

/// A matrix of a real or integer type in compressed rows. Each member of a team holds a band of
/// rows, with about as many entries as any other's. It is a handle, like a Darc. A collective call
/// that fails on one member throws on all.
template <detail::CellNumber T>
class SparseMatrix final : public detail::Handle {
  using Entry = SparseEntry<T>;

 public:
  using value_type = T;

  /// An empty handle, to be assigned to. Using it throws Error.
  SparseMatrix() = default;
  explicit SparseMatrix(Lent lent) noexcept : Handle(lent) {}

  /// Collective. Each member gives any entries, in any order. Those for one place become one by
  /// `combine`, which is associative, in the order of the ranks and then of the range.
  template <std::ranges::input_range R = std::initializer_list<Entry>, class Combine = op::Add>
    requires std::convertible_to<std::ranges::range_reference_t<R>, Entry> &&
             std::invocable<Combine&, T, T>
  [[nodiscard]] static SparseMatrix from_local(const Team& team, std::uint64_t rows,
                                               std::uint64_t cols, R&& entries,
                                               Combine combine = {}) {
    const auto give = [&entries](detail::VisitEntry add) {
      for (const Entry entry : entries) add(entry.row, entry.col, &entry.value);
    };
    const auto combine_bytes = [&combine](void* into, const void* other) {
      const auto value_at = [](const void* bytes) {
        return detail::load_bytes<T>(static_cast<const std::byte*>(bytes));
      };
      const auto both = static_cast<T>(std::invoke(combine, value_at(into), value_at(other)));
      std::memcpy(into, &both, sizeof both);
    };
    return SparseMatrix(make_sparse(team_state_of(team), detail::Call::make_sparse_matrix,
                                    {rows, cols, detail::column_type<T>()}, give, combine_bytes));
  }

  /// Collective. Reads a Matrix Market file, which may be compressed or in parts. Symmetries are
  /// expanded, repeats are summed, and a pattern's values are 1. If it cannot, every member throws
  /// an Error with the file, the line and the cause.
  [[nodiscard]] static SparseMatrix load_mtx(const Team& team, const FileSource& source) {
    return SparseMatrix(load_sparse(team_state_of(team), source, detail::column_type<T>()));
  }

  /// Collective. Writes a general coordinate file as `write_text` would. Every value reads back to
  /// the same bits.
  void save_mtx(const std::filesystem::path& path) const { save_sparse(part(), path); }

  [[nodiscard]] std::uint64_t rows() const { return part().shape.rows; }
  [[nodiscard]] std::uint64_t cols() const { return part().shape.cols; }
  /// The entries that are stored, of which some may be zeros.
  [[nodiscard]] std::uint64_t nonzeros() const { return part().nonzeros; }
  [[nodiscard]] Team team() const { return Team(part().team_state()); }
  /// The rank of the member that holds a row.
  [[nodiscard]] Pe owner(std::uint64_t row) const { return owner_of_row(part(), row); }
  [[nodiscard]] LocalSparseMatrix<T> local() const { return LocalSparseMatrix<T>(part().band); }

  /// Collective. Zeros, one for each row, on the PE that holds that row.
  template <class U = T>
  [[nodiscard]] UnsafeArray<U> make_vector() const {
    return UnsafeArray<U>(team(), rows(), Distribution::irregular(part().band.rows.size()));
  }

  /// Collective. Zeros, one for each column, where a product wants them. For a square matrix that
  /// is where `make_vector` puts them.
  template <class U = T>
  [[nodiscard]] UnsafeArray<U> make_column_vector() const {
    return UnsafeArray<U>(team(), cols(), Distribution::irregular(part().band.own_columns.size()));
  }

  /// Collective. Sets `y` to the product with `x`, which may be the same array. It sees what any
  /// member had finished before its call, and all of `y` is set when any returns. Nothing else may
  /// use either meanwhile. The bits do not depend on the numbers of PEs and threads. Arrays that
  /// are placed otherwise than above, or that have locks, are copied.
  template <class X, detail::ArrayKind XKind, class Y, detail::ArrayKind YKind, class Add,
            class Mul, class Zero>
    requires(YKind != detail::ArrayKind::read_only)
  void multiply_into(const Array<X, XKind>& x, const Array<Y, YKind>& y,
                     const Semiring<Add, Mul, Zero>& ring,
                     detail::Where where = detail::Where::current()) const {
    const detail::WaitSite site("multiply_into", where);
    const auto get = [&x](std::uint64_t first, std::span<std::byte> bytes) {
      x.get_into(first, detail::elements_in<X>(bytes)).get();
    };
    const auto put = [&y](std::uint64_t first, std::span<std::byte> bytes) {
      y.put(first, detail::elements_in<Y>(bytes)).get();
    };
    const auto multiply = [&ring, &band = part().band](detail::Slice rows, const std::byte* own,
                                                       const std::byte* gathered, std::byte* to) {
      detail::multiply_rows<T>(band, rows, reinterpret_cast<const X*>(own),
                               reinterpret_cast<const X*>(gathered), reinterpret_cast<Y*>(to),
                               ring);
    };
    const auto zero = static_cast<Y>(ring.zero);
    multiply_sparse(part(), {{detail::part_of<detail::ArrayPart>(x), view_of(x)}, get},
                    {{detail::part_of<detail::ArrayPart>(y), view_of(y)}, put}, &zero, multiply);
  }

  template <class X, detail::ArrayKind XKind, class Y, detail::ArrayKind YKind>
    requires(YKind != detail::ArrayKind::read_only)
  void multiply_into(const Array<X, XKind>& x, const Array<Y, YKind>& y,
                     detail::Where where = detail::Where::current()) const {
    multiply_into(x, y, Semiring{op::add, op::mul, Y{}}, where);
  }

  /// Collective.
  [[nodiscard]] SparseMatrix transposed() const { return SparseMatrix(transpose_sparse(part())); }

 private:
  explicit SparseMatrix(const Handle& made) noexcept : Handle(made) {}

  [[nodiscard]] detail::SparsePart& part() const {
    return detail::part_of<detail::SparsePart>(*this);
  }
};

}  // namespace lamellar
