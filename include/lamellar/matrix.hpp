#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

#include <lamellar/array.hpp>
#include <lamellar/detail/containers/matrix_part.hpp>
#include <lamellar/partition.hpp>

namespace lamellar {

/// One PE's band of a Matrix, in row-major order, as BLAS takes it. Valid while a handle to the
/// matrix lives on this PE.
template <class T>
class LocalMatrix {
 public:
  LocalMatrix(T* data, detail::Block band) noexcept : data_(data), band_(band) {}

  [[nodiscard]] T* data() const noexcept { return data_; }
  /// The elements from one row to the next; at least 1, as BLAS requires.
  [[nodiscard]] std::size_t stride() const noexcept { return band_.cols != 0 ? band_.cols : 1; }
  [[nodiscard]] std::size_t rows() const noexcept { return band_.rows; }
  [[nodiscard]] std::size_t cols() const noexcept { return band_.cols; }

  /// Where the band begins in the whole matrix.
  [[nodiscard]] std::size_t row_begin() const noexcept { return band_.row; }
  [[nodiscard]] std::size_t col_begin() const noexcept { return band_.col; }

  /// In the band's own indices, which are not checked.
  T& operator()(std::size_t i, std::size_t j) const noexcept { return data_[i * band_.cols + j]; }

 private:
  T* data_;
  detail::Block band_;
};

/// @cond
template <class T>
inline constexpr bool detail::is_view<LocalMatrix<T>> = true;
/// @endcond

/// A dense matrix of which each member of a team holds a band. It is a handle, like a Darc.
template <class T>
  requires std::same_as<T, float> || std::same_as<T, double>
class Matrix final : public detail::Handle {
  using Lines = detail::Lines;
  using Extreme = detail::Extreme;
  using BlockOp = detail::BlockOp;
  using List = std::initializer_list<T>;

 public:
  using value_type = T;

  /// An empty handle, to be assigned to. Using it throws Error.
  Matrix() = default;
  explicit Matrix(Lent lent) noexcept : Handle(lent) {}

  /// Collective. The elements start as zeros. It fails as an array's constructor does.
  Matrix(const Team& team, std::size_t rows, std::size_t cols,
         Partition partition = Partition::rows)
      : Handle(create_matrix(team_state_of(team), {rows, cols, partition, sizeof(T)})) {}

  /// Collective. Joins the members' bands, of any sizes, in rank order; each keeps its own.
  /// `values` are a band's in row-major order. `rows` and `cols` are that band's too, or on every
  /// member those of the whole matrix. If the bands do not fit together, all throw Error.
  template <detail::RangeOf<T> R = List>
  [[nodiscard]] static Matrix from_local(const Team& team, std::size_t rows, std::size_t cols,
                                         const R& values, Partition partition = Partition::rows) {
    return Matrix(create_matrix_from(team_state_of(team), {rows, cols, partition, sizeof(T)},
                                     std::as_bytes(detail::span_of(values))));
  }

  /// Collective. Reads a NumPy file of two dimensions and this element type, in C or Fortran order.
  /// If it cannot, every member throws an Error that names the file and the cause.
  [[nodiscard]] static Matrix load_npy(const Team& team, const std::filesystem::path& path,
                                       Partition partition = Partition::rows) {
    return Matrix(load_matrix(team_state_of(team), path, partition, sizeof(T)));
  }

  /// Collective. Writes a NumPy file in C order, as an array does.
  void save_npy(const std::filesystem::path& path) const { save_matrix(part(), path); }

  [[nodiscard]] std::size_t rows() const { return part().shape.rows; }
  [[nodiscard]] std::size_t cols() const { return part().shape.cols; }
  [[nodiscard]] Partition partition() const { return part().shape.partition; }
  [[nodiscard]] Team team() const { return Team(part().team_state()); }

  [[nodiscard]] LocalMatrix<T> local() const {
    return {reinterpret_cast<T*>(part().data), part().band};
  }

  /// Collective. Sets element (i, j) to `f(i, j)`, which may capture, and is called concurrently.
  /// If it throws on one member, all throw.
  template <std::invocable<std::size_t, std::size_t> F>
  void fill(F&& f) const {
    fill_matrix(part(), [&f, own = local()](detail::Block piece) {
      for (std::size_t i = piece.row; i < piece.row + piece.rows; ++i) {
        T* const row = &own(i - own.row_begin(), piece.col - own.col_begin());
        for (std::size_t j = 0; j < piece.cols; ++j)
          row[j] = static_cast<T>(std::invoke(f, std::as_const(i), piece.col + j));
      }
    });
  }

  /// @name Blocks
  /// One-sided, for the block of `rows` by `cols` elements from (row, col), whose values are in
  /// row-major order. All four are atomic with each other for each element. A block that leaves the
  /// matrix, or a range of another size, throws Error.
  /// @{
  Future<std::vector<T>> get_block(std::size_t row, std::size_t col, std::size_t rows,
                                   std::size_t cols) const {
    const detail::Block block{row, col, rows, cols};
    return detail::filled_vector<T>(check_block(part(), block), [&](T* values) {
      return start_block(part(), BlockOp::get, block, values, block.size());
    });
  }

  /// The range must live until the future is ready.
  template <detail::TargetFor<T> R>
  Future<void> get_block_into(std::size_t row, std::size_t col, std::size_t rows, std::size_t cols,
                              R&& target) const {
    const auto bytes = std::as_writable_bytes(detail::span_of(target));
    return fill_borrowed(bytes, detail::Aliased{part().overlaps(bytes)}, [&](std::byte* memory) {
      return start_block(part(), BlockOp::get, {row, col, rows, cols}, memory,
                         std::ranges::size(target));
    });
  }

  template <detail::RangeOf<T> R = List>
  Future<void> put_block(std::size_t row, std::size_t col, std::size_t rows, std::size_t cols,
                         const R& values) const {
    return start(BlockOp::put, {row, col, rows, cols}, values);
  }

  template <detail::RangeOf<T> R = List>
  Future<void> add_block(std::size_t row, std::size_t col, std::size_t rows, std::size_t cols,
                         const R& values) const {
    return start(BlockOp::add, {row, col, rows, cols}, values);
  }
  /// @}

  /// @name Aggregates
  /// Collective, and computed in doubles. They follow NumPy: a NaN makes the result NaN, or is the
  /// one that is found; of equal values the first is found; and the least or greatest of no
  /// elements is an Error.
  /// @{
  [[nodiscard]] double aggregate(Aggregate kind) const {
    return aggregate_matrix(part(), Lines::all, kind).front();
  }

  /// One value for each row.
  [[nodiscard]] ReadOnlyArray<double> row_aggregate(Aggregate kind) const {
    return joined(aggregate_matrix(part(), Lines::rows, kind));
  }
  /// One value for each column.
  [[nodiscard]] ReadOnlyArray<double> col_aggregate(Aggregate kind) const {
    return joined(aggregate_matrix(part(), Lines::cols, kind));
  }

  /// For each row, a column.
  [[nodiscard]] ReadOnlyArray<std::size_t> row_argmax() const {
    return joined(find_extremes(part(), Lines::rows, Extreme::max));
  }
  [[nodiscard]] ReadOnlyArray<std::size_t> row_argmin() const {
    return joined(find_extremes(part(), Lines::rows, Extreme::min));
  }
  /// For each column, a row.
  [[nodiscard]] ReadOnlyArray<std::size_t> col_argmax() const {
    return joined(find_extremes(part(), Lines::cols, Extreme::max));
  }
  [[nodiscard]] ReadOnlyArray<std::size_t> col_argmin() const {
    return joined(find_extremes(part(), Lines::cols, Extreme::min));
  }
  /// @}

  /// @name One-sided aggregates
  /// One PE asks while the others do something else, and gets the collective's bits. They are
  /// atomic with the block calls for each element.
  /// @{
  Future<double> get_aggregate(Aggregate kind) const {
    return detail::transform(get_aggregates(part(), Lines::all, kind),
                             [](const std::vector<double>& one) { return one.front(); });
  }
  Future<std::vector<double>> get_row_aggregate(Aggregate kind) const {
    return get_aggregates(part(), Lines::rows, kind);
  }
  Future<std::vector<double>> get_col_aggregate(Aggregate kind) const {
    return get_aggregates(part(), Lines::cols, kind);
  }
  Future<std::vector<std::size_t>> get_row_argmax() const {
    return get_extremes(part(), Lines::rows, Extreme::max);
  }
  Future<std::vector<std::size_t>> get_row_argmin() const {
    return get_extremes(part(), Lines::rows, Extreme::min);
  }
  Future<std::vector<std::size_t>> get_col_argmax() const {
    return get_extremes(part(), Lines::cols, Extreme::max);
  }
  Future<std::vector<std::size_t>> get_col_argmin() const {
    return get_extremes(part(), Lines::cols, Extreme::min);
  }
  /// @}

 private:
  explicit Matrix(Handle&& made) noexcept : Handle(std::move(made)) {}

  [[nodiscard]] detail::MatrixPart& part() const {
    return detail::part_of<detail::MatrixPart>(*this);
  }

  Future<void> start(BlockOp op, detail::Block block, const auto& values) const {
    return start_block(part(), op, block, std::ranges::data(values), std::ranges::size(values));
  }

  template <class Result>
  [[nodiscard]] ReadOnlyArray<Result> joined(const std::vector<Result>& own) const {
    return ReadOnlyArray<Result>::from_local(team(), own);
  }
};

}  // namespace lamellar
