// A sparse matrix in a Matrix Market file.
#include <algorithm>
#include <charconv>
#include <limits>
#include <string>

#include <fmt/format.h>

#include <lamellar/team.hpp>

#include "lib/containers/sparse/assembly.hpp"
#include "lib/io/matrix_market.hpp"
#include "lib/io/numbers.hpp"
#include "lib/io/replace_file.hpp"
#include "lib/memory/resource_limits.hpp"

namespace lamellar::detail {
namespace {

/// Collective. Refuses a matrix whose entries, with one vector for its rows, are more than the
/// team's hosts have free.
void check_matrix_fits(TeamState& team, const MatrixMarketReader& file, ColumnType value) {
  const MatrixHeader& header = file.header();
  const double mirrored = header.symmetry == MatrixHeader::Symmetry::general ? 1 : 2;
  const double needed = mirrored * static_cast<double>(header.entries) * (8 + value.size) +
                        static_cast<double>(header.rows) * value.size;
  if (constexpr double little = 1 << 20; needed < little) return;
  double room = std::numeric_limits<double>::infinity();
  for (const MemoryRoom& each : memory_room())
    room = std::min(room, static_cast<double>(each.bytes));
  room /= static_cast<double>(Team(team).split_by_host().num_pes());
  room = all_reduce_now(team, room, op::sum, Call::load_mtx);
  if (needed <= room) return;
  file.refuse(
      fmt::format("{} rows and {} entries need {:.1f} GB of memory, and the PEs have {:.1f} GB",
                  header.rows, header.entries, needed / 1e9, room / 1e9));
}

/// Collective. SciPy takes an integer for a signed one.
const char* field_of(const SparsePart& part) {
  const ColumnType value = part.shape.value;
  if (value.kind == ColumnType::Kind::real) return "real";
  if (value.kind == ColumnType::Kind::signed_integer || value.size != sizeof(std::uint64_t))
    return "integer";
  std::uint64_t bits = 0;
  for (const std::uint64_t each : part.band.values.as<std::uint64_t>()) bits |= each;
  bits = all_reduce_now(part.team_state(), bits, op::bit_or, Call::save_mtx);
  return bits >> 63 != 0 ? "unsigned-integer" : "integer";
}

void format_entries(const SparsePart& part, TextSink sink) {
  std::string block(std::size_t{1} << 20, '\0');
  char* at = block.data();
  for_each_entry(part, [&](std::uint64_t row, std::uint64_t col, const void* value) {
    for (const std::uint64_t index : {row, col}) {
      at = std::to_chars(at, at + longest_number, index + 1).ptr;
      *at++ = ' ';
    }
    at = format_number(part.shape.value, static_cast<const std::byte*>(value), at);
    *at++ = '\n';
    if (at + 4 * longest_number > block.data() + block.size())
      sink({block.data(), std::exchange(at, block.data())});
  });
  sink({block.data(), at});
}

}  // namespace

Handle load_sparse(TeamState& team, const FileSource& source, ColumnType value) {
  MatrixMarketReader file(team, source, value);
  check_matrix_fits(team, file, value);
  const auto give_entries = [&](VisitEntry give) {
    file.read([&](std::uint64_t row, std::uint64_t col, const NumberBytes& number) {
      give(row, col, number.data());
    });
  };
  bool overflows = false;
  const auto add = [&](void* sum, const void* repeat) {
    overflows |= !add_number(value, sum, repeat);
  };
  Handle matrix = make_sparse(team, Call::load_mtx, {file.header().rows, file.header().cols, value},
                              give_entries, add);
  if (all_reduce_now(team, overflows, op::max, Call::load_mtx))
    file.refuse("some entries have one place, and the type of the values cannot hold their sum");
  return matrix;
}

void save_sparse(const SparsePart& part, const std::filesystem::path& path) {
  TeamState& team = part.team_state();
  const std::string header =
      fmt::format("%%MatrixMarket matrix coordinate {} general\n{} {} {}\n", field_of(part),
                  part.shape.rows, part.shape.cols, part.nonzeros);
  replace_text_file(team, Call::save_mtx, path, [&](TextSink sink) {
    if (team.my_rank == 0) sink(header);
    format_entries(part, sink);
  });
}

}  // namespace lamellar::detail
