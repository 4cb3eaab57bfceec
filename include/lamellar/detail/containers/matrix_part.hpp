#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/objects/window.hpp>
#include <lamellar/detail/support/locks.hpp>
#include <lamellar/partition.hpp>

// All that a Matrix does is in the library, for floats and for doubles.
namespace lamellar::detail {

/// A rectangle of a matrix.
struct Block {
  std::size_t row = 0;
  std::size_t col = 0;
  std::size_t rows = 0;
  std::size_t cols = 0;

  [[nodiscard]] std::size_t size() const noexcept { return rows * cols; }
};

struct MatrixShape {
  std::size_t rows;
  std::size_t cols;
  Partition partition;
  std::size_t element_size;
  /// Where each band begins, and the last ends. Empty for equal shares.
  std::vector<std::size_t> starts{};

  [[nodiscard]] Block band(std::size_t members, Pe rank) const noexcept {
    const bool by_rows = partition == Partition::rows;
    const Slice share = starts.empty() ? Slice::share(by_rows ? rows : cols, members, rank)
                                       : Slice{starts[rank], starts[rank + 1]};
    return by_rows ? Block{share.begin, 0, share.size(), cols}
                   : Block{0, share.begin, rows, share.size()};
  }
};

/// One PE's band, in row-major order with no gaps.
class MatrixPart final : public WindowPart {
 public:
  MatrixPart(MatrixShape shape, Block band) : shape(std::move(shape)), band(band) {}

  const MatrixShape shape;
  const Block band;
  /// Held by the owner for each piece of a block that it serves.
  SpinLock lock{LockRank::elements};
};

enum class BlockOp : std::uint8_t { get, put, add };

/// Throws Error unless the block is inside the matrix. Gives its size.
LAMELLAR_EXPORT std::size_t check_block(const MatrixPart& part, Block block);

/// One-sided, for `count` values in row-major order. Throws Error unless they fit the block. A get
/// writes them until the future is ready; the others have read them when they return.
LAMELLAR_EXPORT Future<void> start_block(MatrixPart& part, BlockOp op, Block block,
                                         const void* values, std::size_t count);

/// What an aggregate gives one value for.
enum class Lines : std::uint8_t { all, rows, cols };

enum class Extreme : std::uint8_t { min, max };

// One-sided. Each gives the results for all lines.
LAMELLAR_EXPORT Future<std::vector<double>> get_aggregates(MatrixPart& part, Lines lines,
                                                           Aggregate kind);
LAMELLAR_EXPORT Future<std::vector<std::size_t>> get_extremes(MatrixPart& part, Lines lines,
                                                              Extreme kind);

// These are collective.

LAMELLAR_EXPORT Handle create_matrix(TeamState& team, const MatrixShape& shape);

/// `given` is the shape of this member's band, or on all members that of the whole.
LAMELLAR_EXPORT Handle create_matrix_from(TeamState& team, const MatrixShape& given,
                                          std::span<const std::byte> own);

/// Gives `fill` all of this PE's band in pieces, on its workers.
LAMELLAR_EXPORT void fill_matrix(MatrixPart& part, FunctionRef<void(Block)> fill);

/// Each gives this PE's share of the results, as a block distribution deals them. For `Lines::all`
/// every PE gets the one.
LAMELLAR_EXPORT std::vector<double> aggregate_matrix(MatrixPart& part, Lines lines, Aggregate kind);
LAMELLAR_EXPORT std::vector<std::size_t> find_extremes(MatrixPart& part, Lines lines, Extreme kind);

LAMELLAR_EXPORT void save_matrix(MatrixPart& part, const std::filesystem::path& path);
LAMELLAR_EXPORT Handle load_matrix(TeamState& team, const std::filesystem::path& path,
                                   Partition partition, std::size_t element_size);

}  // namespace lamellar::detail
