#include "lib/io/matrix_market.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/io/heading.hpp"
#include "lib/io/matrix_header.hpp"
#include "lib/io/numbers.hpp"
#include "lib/io/rows.hpp"

namespace lamellar::detail {
namespace {

constexpr ColumnType index_type = column_type<std::uint64_t>();
TextFormat entry_format(decltype(TextFormat::read_heading) read_heading) {
  return {.framing = {.longest = longest_row, .noun = "line"},
          .read_heading = std::move(read_heading),
          .has_comments = true};
}

bool is_symmetric(const Dialect& dialect) {
  return dialect.matrix && dialect.matrix->symmetry != MatrixHeader::Symmetry::general;
}

/// Collective. Reads all rows, and holds those of Matrix Market files to their size lines. Gives
/// how many there were.
template <class Visit>
std::uint64_t read_entries(TeamState& team, Call call, TextReader& reader,
                           std::span<const ColumnType> types, Visit visit) {
  std::uint64_t rows = 0;
  std::uint64_t entries = 0;
  std::uint64_t promised = 0;
  reader.read([&](Records& records) {
    const std::optional<MatrixHeader>& matrix = records.dialect.matrix;
    if (matrix && records.begins_file) promised += matrix->entries;
    parse_rows(records.cursor, records.dialect, types, [&](std::span<const Cell> cells) {
      if (matrix && !matrix->is_array)
        check_entry(*matrix, cells[0].as<std::uint64_t>(), cells[1].as<std::uint64_t>());
      ++rows;
      entries += matrix ? 1 : 0;
      visit(records, cells);
    });
  });
  const auto all = all_reduce_now(team, std::array{rows, entries, promised}, op::sum, call);
  if (all[1] == all[2]) return all[0];
  const Dialect* const first = reader.first_dialect();
  reader.refuse(first != nullptr && first->matrix ? first->matrix->size_line : 1,
                fmt::format("the size line promises {} entries, but there are {}{}", all[2], all[1],
                            all[1] < all[2] ? ": the file is cut short" : ""));
}

/// Moves the cursor back to the size line.
[[noreturn]] void refuse_sizes(TextCursor& sample, const MatrixHeader& header,
                               const std::string& reason) {
  sample.at = 0;
  for (std::uint64_t line = 1; line < header.size_line; ++line) take_line(sample);
  throw Error(reason);
}

Dialect read_graph_heading(TextCursor& sample, bool wants_weights, const Dialect* first) {
  const std::optional<Dialect> dialect = read_matrix_heading(sample, wants_weights, first);
  if (!dialect || !dialect->matrix) return read_edge_list_heading(sample, wants_weights, first);
  const MatrixHeader& header = *dialect->matrix;
  if (header.is_array)
    refuse_sizes(sample, {}, "only the coordinate form of Matrix Market lists edges");
  if (wants_weights && header.symmetry == MatrixHeader::Symmetry::skew)
    refuse_sizes(sample, {}, "the weights of a skew-symmetric matrix are not those of a graph");
  if (first != nullptr && is_symmetric(*first) != is_symmetric(*dialect))
    refuse_sizes(sample, {}, "only one of it and the first file is symmetric; read them apart");
  if (header.rows != header.cols) {
    refuse_sizes(sample, header,
                 fmt::format("a graph's matrix is square, and this one is {} by {}", header.rows,
                             header.cols));
  }
  return *dialect;
}

Dialect read_matrix_part_heading(TextCursor& sample, const Dialect* first) {
  const std::optional<Dialect> dialect = read_matrix_heading(sample, true, first);
  if (!dialect || !dialect->matrix)
    throw Error("it does not begin with a %%MatrixMarket banner; for_each_edge reads edge lists");
  const auto shape = [](const MatrixHeader& header) {
    return std::tuple(header.rows, header.cols, header.symmetry, header.is_array);
  };
  const MatrixHeader& header = *dialect->matrix;
  if (first != nullptr && first->matrix && header.size_line != 0 &&
      (header.is_array || shape(header) != shape(*first->matrix)))
    refuse_sizes(sample, header, "it is not a part of the same matrix as the first file");
  return *dialect;
}

/// Walks the stored entries of an array, which go down each column in turn.
class ArrayOrder {
 public:
  explicit ArrayOrder(const MatrixHeader& header) : header_(header) {}

  /// The row and the column of an entry that is not before the last that was asked for.
  std::pair<std::uint64_t, std::uint64_t> place_of(std::uint64_t entry) {
    if (header_.symmetry == MatrixHeader::Symmetry::general)
      return {entry % header_.rows, entry / header_.rows};
    const std::uint64_t below = header_.symmetry == MatrixHeader::Symmetry::skew ? 1 : 0;
    for (; entry - before_ >= header_.rows - col_ - below; ++col_)
      before_ += header_.rows - col_ - below;
    return {col_ + below + entry - before_, col_};
  }

 private:
  const MatrixHeader& header_;
  std::uint64_t col_ = 0;
  std::uint64_t before_ = 0;
};

}  // namespace

EdgeFileInfo read_edges(TeamState& team, const FileSource& source, bool wants_weights,
                        VisitEdge visit) {
  constexpr Call call = Call::for_each_edge;
  const auto read_heading = [wants_weights](TextCursor& sample, const Dialect* first) {
    return read_graph_heading(sample, wants_weights, first);
  };
  TextReader reader(team, call, source, entry_format(read_heading));
  constexpr std::array types{index_type, index_type, column_type<double>()};
  const std::uint64_t edges = read_entries(
      team, call, reader, types, [&](const Records& /*records*/, std::span<const Cell> cells) {
        visit(cells[0].as<std::uint64_t>(), cells[1].as<std::uint64_t>(),
              cells.size() > 2 ? cells[2].as<std::optional<double>>().value_or(1) : 1);
      });
  const Dialect* const first = reader.first_dialect();
  return {edges, first != nullptr && is_symmetric(*first)};
}

MatrixMarketReader::MatrixMarketReader(TeamState& team, const FileSource& source, ColumnType type)
    : team_(team),
      type_(type),
      text_(team, Call::load_mtx, source, entry_format(read_matrix_part_heading)) {
  const Dialect* const first = text_.first_dialect();
  if (first == nullptr || !first->matrix)
    text_.refuse(1, "it is empty, with no %%MatrixMarket banner");
  header_ = *first->matrix;
}

void MatrixMarketReader::read(VisitValue visit) {
  if (header_.is_array) return read_array(visit);
  read_coordinates(visit);
}

void MatrixMarketReader::visit_with_mirror(std::uint64_t row, std::uint64_t col, NumberBytes value,
                                           VisitValue visit) const {
  visit(row, col, value);
  if (header_.symmetry == MatrixHeader::Symmetry::general || row == col) return;
  if (header_.symmetry == MatrixHeader::Symmetry::skew) negate(type_, value);
  visit(col, row, value);  // NOLINT(*-suspicious-call-argument)
}

void MatrixMarketReader::read_coordinates(VisitValue visit) {
  NumberBytes one{};
  parse_number("1", type_, {}, one);
  read_entries(team_, Call::load_mtx, text_, std::array{index_type, index_type, type_},
               [&](const Records& /*records*/, std::span<const Cell> cells) {
                 visit_with_mirror(cells[0].as<std::uint64_t>() - 1,
                                   cells[1].as<std::uint64_t>() - 1,
                                   cells.size() > 2 ? cells[2].number : one, visit);
               });
}

// A value's place follows from how many come before it, which is known only once all are read.
void MatrixMarketReader::read_array(VisitValue visit) {
  struct Stretch {
    std::uint64_t count = 0;
    std::vector<std::pair<std::uint64_t, NumberBytes>> nonzeros;
  };
  std::map<TextPosition, Stretch> own;
  read_entries(team_, Call::load_mtx, text_, {&type_, 1},
               [&](const Records& records, std::span<const Cell> cells) {
                 Stretch& stretch = own[records.position];
                 if (!is_zero(type_, cells[0].number))
                   stretch.nonzeros.emplace_back(stretch.count, cells[0].number);
                 ++stretch.count;
               });
  struct Counted {
    TextPosition position;
    std::uint64_t count;
  };
  std::vector<Counted> all;
  for (const auto& [position, stretch] : own) all.push_back({position, stretch.count});
  all = Team(team_).async_all_gatherv(all).get();
  std::ranges::sort(all, {}, &Counted::position);
  on_every_member(team_, Call::load_mtx, [&] {
    ArrayOrder order(header_);
    for (std::uint64_t before = 0; const auto& [position, count] : all) {
      const auto stretch = own.extract(position);
      for (std::size_t i = 0; stretch && i < stretch.mapped().nonzeros.size(); ++i) {
        const auto& [index, value] = stretch.mapped().nonzeros[i];
        const auto [row, col] = order.place_of(before + index);
        try {
          visit_with_mirror(row, col, value, visit);
        } catch (const Error& error) {
          refuse(error.what());
        }
      }
      before += count;
    }
  });
}

}  // namespace lamellar::detail
