// A matrix's storage, and its blocks on their way to and from their owners and files.
#include <algorithm>
#include <cstring>
#include <ranges>

#include <fmt/format.h>

#include <lamellar/detail/containers/matrix_part.hpp>
#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/containers/fan_out.hpp"
#include "lib/containers/matrix/file_order.hpp"
#include "lib/io/npy_file.hpp"
#include "lib/objects/input_snapshot.hpp"
#include "lib/objects/registry.hpp"
#include "lib/objects/window.hpp"

namespace lamellar::detail {
namespace {

/// The elements of a block, somewhere in this process.
struct StridedBlock {
  static StridedBlock row_major(const void* data, Block block, std::size_t element_size) {
    return {static_cast<std::byte*>(const_cast<void*>(data)), block, block.cols * element_size,
            element_size};
  }

  [[nodiscard]] std::byte* at(std::size_t row, std::size_t col) const {
    return data + (row - block.row) * row_step + (col - block.col) * col_step;
  }

  std::byte* data;
  Block block;
  std::size_t row_step;
  std::size_t col_step;
};

template <class T>
void move_as(Block piece, const StridedBlock& from, const StridedBlock& to, bool adds) {
  const std::size_t from_step = from.col_step / sizeof(T);
  const std::size_t to_step = to.col_step / sizeof(T);
  for (std::size_t row = piece.row; row < piece.row + piece.rows; ++row) {
    const auto* const source = reinterpret_cast<const T*>(from.at(row, piece.col));
    auto* const target = reinterpret_cast<T*>(to.at(row, piece.col));
    for (std::size_t j = 0; j < piece.cols; ++j) {
      target[j * to_step] =
          adds ? target[j * to_step] + source[j * from_step] : source[j * from_step];
    }
  }
}

/// Copies or adds the elements of a piece that both blocks hold.
void move_piece(Block piece, std::size_t element_size, const StridedBlock& from,
                const StridedBlock& to, bool adds = false) {
  (element_size == sizeof(float) ? move_as<float> : move_as<double>)(piece, from, to, adds);
}

void apply_on_owner(MatrixPart& part, BlockOp op, Block piece, const StridedBlock& values) {
  const std::size_t size = part.shape.element_size;
  const StridedBlock band = StridedBlock::row_major(part.data, part.band, size);
  const ScopedLock lock(part.lock);
  if (op == BlockOp::get) return move_piece(piece, size, band, values);
  move_piece(piece, size, values, band, op == BlockOp::add);
}

struct ServePiece : RuntimeHandler {
  std::vector<std::byte> operator()(const Handle& matrix, BlockOp op, Block piece,
                                    std::vector<std::byte> values) const {
    auto& part = part_of<MatrixPart>(matrix);
    values.resize(piece.size() * part.shape.element_size);
    apply_on_owner(part, op, piece,
                   StridedBlock::row_major(values.data(), piece, part.shape.element_size));
    if (op != BlockOp::get) values.clear();
    return values;
  }
};

Block overlap(Block one, Block other) {
  const std::size_t row = std::max(one.row, other.row);
  const std::size_t col = std::max(one.col, other.col);
  return {row, col, std::max(std::min(one.row + one.rows, other.row + other.rows), row) - row,
          std::max(std::min(one.col + one.cols, other.col + other.cols), col) - col};
}

/// A block, cut into pieces of at most so many elements.
class Pieces {
 public:
  Pieces(Block block, std::size_t most)
      : block_(block),
        cols_(std::clamp<std::size_t>(block.cols, 1, most)),
        rows_(most / cols_),
        across_((block.cols + cols_ - 1) / cols_) {}

  [[nodiscard]] std::size_t count() const {
    return across_ * (block_.rows / rows_ + (block_.rows % rows_ != 0 ? 1 : 0));
  }
  Block operator[](std::size_t number) const {
    return overlap(block_, {block_.row + number / across_ * rows_,
                            block_.col + number % across_ * cols_, rows_, cols_});
  }

 private:
  Block block_;
  std::size_t cols_;
  std::size_t rows_;
  std::size_t across_;
};

Future<void> send_piece(MatrixPart& part, Pe owner, BlockOp op, Block piece,
                        const StridedBlock& values) {
  const std::size_t size = part.shape.element_size;
  std::vector<std::byte> packed(op == BlockOp::get ? 0 : piece.size() * size);
  if (!packed.empty())
    move_piece(piece, size, values, StridedBlock::row_major(packed.data(), piece, size));
  return transform(
      Team(part.team_state()).exec_am_pe(owner, ServePiece{}, hold(&part), op, piece, packed),
      [=](const std::vector<std::byte>& got) {
        if (!got.empty())
          move_piece(piece, size, StridedBlock::row_major(got.data(), piece, size), values);
      });
}

/// The ranks from that of the band with a block's first element to that with its last.
Slice owners_of(Block block, const MatrixShape& shape, std::size_t members) {
  if (block.size() == 0) return {};
  const auto owner_of = [&](std::size_t row, std::size_t col) {
    return *std::ranges::partition_point(std::views::iota(Pe{0}, members), [&](Pe rank) {
      const Block band = shape.band(members, rank);
      return band.row + band.rows <= row || band.col + band.cols <= col;
    });
  };
  return {owner_of(block.row, block.col),
          owner_of(block.row + block.rows - 1, block.col + block.cols - 1) + 1};
}

Future<void> start_grid(MatrixPart& part, BlockOp op, const StridedBlock& values) {
  constexpr std::size_t piece_bytes = std::size_t{60} << 10;
  const TeamState& team = part.team_state();
  return start_all([&](std::vector<Future<void>>& sent) {
    // This PE's own comes last, so that the others can work meanwhile.
    const Slice owners = owners_of(values.block, part.shape, team.size);
    const std::size_t last = team.my_rank - (team.my_rank >= owners.begin ? owners.begin : 0);
    for (std::size_t turn = 1; turn <= owners.size(); ++turn) {
      const Pe owner = owners.begin + (last + turn) % owners.size();
      const Pieces pieces(overlap(values.block, part.shape.band(team.size, owner)),
                          piece_bytes / part.shape.element_size);
      for (std::size_t i = 0; i < pieces.count(); ++i) {
        if (owner == team.my_rank) {
          const FloatModeScope as_handlers(team.attribute<Messenger>().executor().float_mode());
          apply_on_owner(part, op, pieces[i], values);
        } else {
          sent.push_back(send_piece(part, owner, op, pieces[i], values));
        }
      }
    }
  });
}

}  // namespace

Slice FileOrder::own_run() const {
  const Block band = part.band;
  if (by_cols != (part.shape.partition == Partition::cols)) {
    return Slice::share(part.shape.rows * part.shape.cols, part.team_state().size,
                        part.team_state().my_rank);
  }
  const std::size_t begin = (by_cols ? band.col : band.row) * line_length();
  return {begin, begin + band.size()};
}

// A run of the file is the end of one line, whole lines, and the start of another.
void FileOrder::transfer(BlockOp op, View run, std::byte* memory) const {
  const std::size_t length = line_length();
  const std::size_t size = part.shape.element_size;
  for (std::size_t done = 0; done < run.size;) {
    const std::size_t line = (run.begin + done) / length;
    const std::size_t first = (run.begin + done) % length;
    const std::size_t width = std::min(length - first, run.size - done);
    const std::size_t lines = width == length ? (run.size - done) / length : 1;
    std::byte* const data = memory + done * size;
    start_grid(part, op,
               by_cols ? StridedBlock{data, {first, line, width, lines}, size, width * size}
                       : StridedBlock::row_major(data, {line, first, lines, width}, size))
        .get();
    done += lines * width;
  }
}

std::size_t check_block(const MatrixPart& part, Block block) {
  const MatrixShape& shape = part.shape;
  if (block.row > shape.rows || block.rows > shape.rows - block.row || block.col > shape.cols ||
      block.cols > shape.cols - block.col) {
    const auto given = [](std::size_t number) { return static_cast<std::ptrdiff_t>(number); };
    throw Error(fmt::format("a block of {} by {} from ({}, {}) is outside the matrix of {} by {}",
                            given(block.rows), given(block.cols), given(block.row),
                            given(block.col), shape.rows, shape.cols));
  }
  return block.size();
}

Future<void> start_block(MatrixPart& part, BlockOp op, Block block, const void* values,
                         std::size_t count) {
  if (check_block(part, block) != count) {
    throw Error(fmt::format("a block of {} by {} has {} elements, but the range has {}", block.rows,
                            block.cols, block.size(), count));
  }
  const std::size_t size = part.shape.element_size;
  if (op == BlockOp::get) return start_grid(part, op, StridedBlock::row_major(values, block, size));
  const InputSnapshot input(part, values, count * size);
  return start_grid(part, op, StridedBlock::row_major(input.data(), block, size));
}

Handle create_matrix(TeamState& team, const MatrixShape& shape) {
  require_same(team, Call::make_matrix, {{"rows", shape.rows}, {"columns", shape.cols}});
  const auto type =
      static_cast<std::uint16_t>(shape.element_size + static_cast<std::size_t>(shape.partition));
  return create_with_storage(team, {.type = type, .call = Call::make_matrix}, [&] {
    check_storable(shape.cols, shape.element_size);
    check_storable(shape.rows, std::max<std::size_t>(shape.cols, 1) * shape.element_size);
    auto part = std::make_unique<MatrixPart>(shape, shape.band(team.size, team.my_rank));
    add_window(*part, team.attribute<Registry>().heap(), part->band.size(), shape.element_size);
    return part;
  });
}

void fill_matrix(MatrixPart& part, FunctionRef<void(Block)> fill) {
  TeamState& team = part.team_state();
  barrier(team, {.call = Call::fill});
  on_all(team, {.call = Call::fill}, [&] {
    const Pieces pieces(part.band, 4096);
    on_workers(team, pieces.count(), [&](std::size_t i) { fill(pieces[i]); });
    return 0U;
  });
}

void save_matrix(MatrixPart& part, const std::filesystem::path& path) {
  const FileOrder order{part, false};
  save_npy_file(part.team_state(), path, {'f', part.shape.element_size},
                {part.shape.rows, part.shape.cols}, order.own_run(),
                [&](View run, std::byte* memory) { order.transfer(BlockOp::get, run, memory); });
}

Handle load_matrix(TeamState& team, const std::filesystem::path& path, Partition partition,
                   std::size_t element_size) {
  const NpyReader file(team, path);
  file.require({'f', element_size}, 2, "matrix");
  const NpyHeader& header = file.header();
  Handle handle = create_matrix(team, {header.shape[0], header.shape[1], partition, element_size});
  const FileOrder order{part_of<MatrixPart>(handle), header.fortran_order};
  file.read(order.own_run(),
            [&](View run, std::byte* memory) { order.transfer(BlockOp::put, run, memory); });
  return handle;
}

}  // namespace lamellar::detail
