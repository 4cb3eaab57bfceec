#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <stdexcept>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using SparseOfInts = SparseMatrix<std::int64_t>;
using IntEntries = std::vector<SparseEntry<std::int64_t>>;
using SparseModel = std::map<std::pair<std::uint64_t, std::uint64_t>, std::int64_t>;

/// The same on every PE. Half of the rows are empty, and one may be full.
IntEntries random_entries(std::uint64_t rows, std::uint64_t cols, std::size_t count,
                          bool has_full_row) {
  std::mt19937_64 random(rows + cols);
  IntEntries entries;
  while (entries.size() < count) {
    entries.push_back(
        {random() % rows / 2 * 2, random() % cols, static_cast<std::int64_t>(random() % 19) - 9});
  }
  for (std::uint64_t col = 0; has_full_row && col < cols; ++col)
    entries.push_back({rows / 2, col, 1});
  return entries;
}

/// Each member gives some, but the second none.
SparseOfInts assembled(const Team& team, std::uint64_t rows, std::uint64_t cols,
                       const IntEntries& all) {
  IntEntries own;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (const Pe giver = i % team.num_pes(); (giver == 1 ? 0 : giver) == team.my_pe())
      own.push_back(all[i]);
  }
  return SparseOfInts::from_local(team, rows, cols, own);
}

using Columns = std::vector<std::uint64_t>;

/// Makes a matrix, and checks a product whose result depends on the order of each row's terms.
SparseMatrix<float> checked_in_order(std::uint64_t rows, std::uint64_t cols,
                                     const std::function<Columns(std::uint64_t)>& columns_of) {
  const auto add = [](double sum, double term) { return sum / 1.01 + term; };
  std::vector<SparseEntry<float>> entries;
  std::vector<double> expected(rows, 3);
  for (std::uint64_t row = 0; row < rows; ++row) {
    for (std::uint64_t value = row % 11; const std::uint64_t col : columns_of(row)) {
      if (row % pes() == me()) entries.push_back({row, col, static_cast<float>(value)});
      expected[row] = add(expected[row], static_cast<double>(value++ + col % 100));
    }
  }
  const auto a = SparseMatrix<float>::from_local(world(), rows, cols, entries);
  const auto x = a.make_column_vector<std::uint8_t>();
  const auto y = a.make_vector<double>();
  for (std::size_t i = 0; std::uint8_t& element : x.local_data())
    element = x.global_index(i++) % 100;
  a.multiply_into(x, y, Semiring{add, op::add, 3});
  CHECK((y.to_vector().get() == expected));
  return a;
}

SparseModel model_of(const IntEntries& entries, bool is_transposed = false) {
  SparseModel model;
  for (const auto& [row, col, value] : entries)
    model[is_transposed ? std::pair(col, row) : std::pair(row, col)] += value;
  return model;
}

bool holds_model(const SparseOfInts& a, const SparseModel& model) {
  const auto band = a.local();
  bool holds = a.nonzeros() == model.size();
  std::size_t own = 0;
  for (std::size_t k = 0, last = ~std::size_t{0}; const auto& [place, value] : model) {
    const std::uint64_t i = place.first - band.row_begin();
    holds &= (a.owner(place.first) == a.team().my_pe()) == (i < band.rows());
    if (i >= band.rows()) continue;
    k = std::exchange(last, i) == i ? k + 1 : 0;
    holds &= k < band.values(i).size() && band.values(i)[k] == value &&
             band.columns(i)[static_cast<std::ptrdiff_t>(k)] == place.second;
    ++own;
  }
  return holds && own == band.nonzeros();
}

std::int64_t element_for(std::uint64_t col) { return static_cast<std::int64_t>(col * col % 23); }

std::vector<std::int64_t> product_of(const SparseModel& model, std::uint64_t rows) {
  std::vector<std::int64_t> y(rows);
  for (const auto& [place, value] : model) y[place.first] += value * element_for(place.second);
  return y;
}

template <class X, class Y>
std::vector<std::int64_t> multiplied(const SparseOfInts& a, const X& x, const Y& y) {
  y.fill(99);
  if (a.team().my_pe() == 0) {
    std::vector<typename X::value_type> elements;
    while (elements.size() < a.cols()) elements.push_back(element_for(elements.size()));
    x.put(0, elements).get();
  }
  a.multiply_into(x, y);
  return y.to_vector().get();
}

}  // namespace

TEST_SUITE_BEGIN("sparse_matrices");

TEST_CASE("assembly, products and transposes agree with a serial model") {
  struct Shape {
    std::uint64_t rows;
    std::uint64_t cols;
    std::size_t entries;
    bool has_full_row;
  };
  on_teams([](const Team& team) {
    for (const auto [rows, cols, count, has_full_row] :
         {Shape{0, 0, 0, false}, Shape{2, 40, 30, false}, Shape{60, 60, 2000, true},
          Shape{900, 17, 20, false}, Shape{300, 12'000, 9000, true}}) {
      const IntEntries entries = random_entries(rows, cols, count, has_full_row);
      const SparseOfInts a = assembled(team, rows, cols, entries);
      const SparseModel model = model_of(entries);
      CHECK(holds_model(a, model));
      CHECK((multiplied(a, a.make_column_vector(), a.make_vector()) == product_of(model, rows)));
      const SparseOfInts other = a.transposed();
      CHECK(holds_model(other, model_of(entries, true)));
      CHECK((multiplied(other, a.make_vector<std::int8_t>(), a.make_column_vector()) ==
             product_of(model_of(entries, true), cols)));
    }
  });
}

TEST_CASE("indices may be above 2^32, in memory that follows the entries") {
  constexpr std::uint64_t wide = std::uint64_t{1} << 50;
  const IntEntries entries = random_entries(30, wide, 200, false);
  const SparseOfInts a = assembled(world(), 30, wide, entries);
  CHECK(holds_model(a, model_of(entries)));
  CHECK(holds_model(a.transposed(), model_of(entries, true)));
}

TEST_CASE("arrays may be placed otherwise, have locks, or be one") {
  const IntEntries entries = random_entries(50, 50, 400, false);
  const SparseOfInts a = assembled(world(), 50, 50, entries);
  const std::vector<std::int64_t> expected = product_of(model_of(entries), 50);
  const AtomicArray<std::int64_t> cyclic(world(), 60, Distribution::cyclic);
  const LocalLockArray<std::int64_t> locked(world(), 50);
  const auto own = a.make_vector();
  CHECK((multiplied(a, cyclic.sub_array(3, 53), locked) == expected));
  CHECK((multiplied(a, locked, cyclic.sub_array(10, 60)) == expected));
  CHECK((multiplied(a, own, own) == expected));
}

TEST_CASE("bands are balanced by what is left of the entries, and repeats combine in order") {
  constexpr std::uint64_t size = 1000;
  IntEntries entries;
  for (std::uint64_t i = 0; i < size; ++i) {
    // The first rows are longer, and every PE names those of the first half.
    for (std::uint64_t j = 0; j < (i < 100 ? 20U : 1U) && (i < size / 2 || me() == 0); ++j)
      entries.insert(entries.end(), {{i, j, -1}, {i, j, static_cast<std::int64_t>(me())}});
  }
  const auto a =
      SparseOfInts::from_local(world(), size, size, entries, [](auto, auto last) { return last; });
  CHECK(a.local().nonzeros() <= a.nonzeros() / pes() * 17 / 16 + 21);
  const auto empty = SparseOfInts::from_local(world(), size, size, {});
  CHECK(empty.local().rows() <= size / pes() + 1);
  if (a.owner(0) == me()) CHECK(a.local().values(0)[0] == static_cast<std::int64_t>(pes() - 1));
}

TEST_CASE("a semiring replaces the operations, and a fault on one PE is thrown on all") {
  const auto a =
      SparseMatrix<float>::from_local(world(), 3, 2, {{0, 0, 5}, {0, 1, 2}, {2, 0, 1}}, op::min);
  const auto x = UnsafeArray<double>::from_local(world(), std::vector(me() == 0 ? 2 : 0, 10.0));
  const auto y = a.make_vector<double>();
  const auto refuse = [](float entry, double) { return entry != 1 ? 0.0 : throw Error("one"); };
  CHECK_FAILS(Error, "one", a.multiply_into(x, y, Semiring{op::add, refuse, 0}));
  CHECK_FAILS(Error, "an x of 2 elements and a y of 3, not of 3 and 3", a.multiply_into(y, y));
  a.multiply_into(x, y, Semiring{op::min, op::add, 1000});
  CHECK((y.to_vector().get() == std::vector<double>{12, 1000, 11}));

  CHECK_FAILS(
      Error, "the entry (3, 0) is out of range",
      SparseOfInts::from_local(world(), 3, 3, IntEntries(me() == pes() - 1 ? 1 : 0, {3, 0, 1})));
  CHECK_FAILS(Error, "out of range", a.owner(3));
  CHECK_FAILS(Error, "out of range", a.local().columns(3));
  if (pes() > 1)
    CHECK_FAILS(CollectiveMismatch, "rows", SparseOfInts::from_local(world(), me(), 1, {}));
}

TEST_CASE("a large matrix gives the same bits with tiles, with prefetching, and with neither") {
  if (pes() > 2) return;  // every PE needs so many entries
  enum class Tiles : std::uint8_t { none, by_row, by_column };
  const auto check = [](std::uint64_t cols, std::uint64_t each, Tiles tiles) {
    const auto a = checked_in_order(300'000 / each * pes(), cols, [&](std::uint64_t row) {
      Columns columns;
      for (std::uint64_t k = 0; k < each; ++k)
        columns.push_back(k * (cols / each) + (row * 131 + k) * 8 % (cols / each));
      return columns;
    });
    const detail::SparseBand& band = detail::part_of<detail::SparsePart>(a).band;
    CHECK(band.is_scattered == (cols > 1000));
    CHECK(band.diagonals.starts.empty());
    if (world().config().threads != 1) return;
    REQUIRE(band.tiles.ends.empty() == (tiles == Tiles::none));
    // Another PE's first tile is of ghosts, which are packed more densely.
    if (tiles == Tiles::none || me() != 0) return;
    using Place = detail::SparseTiles::Place;
    CHECK(std::ranges::is_sorted(band.tiles.places.as<Place>().first(band.tiles.ends[0]), {},
                                 tiles == Tiles::by_row ? &Place::row : &Place::column));
  };
  check(1000, 500, Tiles::none);
  check(3'000'000, 500, Tiles::none);
  check(250'000, 100, Tiles::by_row);
  check(250'000, 500, Tiles::by_column);  // a row has several entries in a tile
  check(250'000, 10, Tiles::by_column);   // a tile has few entries
}

TEST_CASE("rows that continue each other's diagonals give the same bits as any others") {
  const auto has_runs = [](const SparseMatrix<float>& a) {
    return !detail::part_of<detail::SparsePart>(a).band.diagonals.starts.empty();
  };
  // A stencil on a grid, whose tasks and bands begin within runs. Some lines of it are empty.
  for (const std::uint64_t width : {5, 64, 65, 66, 67}) {
    const std::uint64_t size = width * (width == 65 ? 200 : 20) * pes();
    const auto a = checked_in_order(size, size, [&](std::uint64_t row) {
      Columns columns;
      if (row / width % 7 == 3) return columns;
      if (row >= width) columns.push_back(row - width);
      if (row % width != 0) columns.push_back(row - 1);
      columns.push_back(row);
      if ((row + 1) % width != 0) columns.push_back(row + 1);
      if (row + width < size) columns.push_back(row + width);
      return columns;
    });
    CHECK(has_runs(a) == (width != 5));
  }
  // Only every tenth row is stored, and its columns are mostly other PEs'.
  const std::uint64_t count = 100 * pes();
  CHECK(has_runs(checked_in_order(10 * count, 3 * count, [&](std::uint64_t row) {
    return row % 10 == 9 ? Columns{row / 10, 2 * count + row / 10} : Columns{};
  })));
}

TEST_CASE("a term is compared before it is narrowed to the result") {
  constexpr std::int64_t huge = (std::int64_t{1} << 32) + 1;
  const auto a =
      SparseMatrix<std::int64_t>::from_local(world(), 1, 2, {{0, 0, 7}, {0, 1, huge}}, op::max);
  const auto y = a.make_vector<std::int32_t>();
  a.multiply_into(a.make_column_vector(), y, Semiring{op::min, op::add, 1000});
  CHECK(y.load(0).get() == 7);
  const auto b = SparseMatrix<std::uint64_t>::from_local(world(), 1, 1, {{0, 0, 9}}, op::max);
  b.multiply_into(b.make_column_vector(), y, Semiring{op::max, op::add, -1});
  CHECK(y.load(0).get() == 9);
}

TEST_CASE("entries are multiplied in the type of the result") {
  const auto a = SparseMatrix<std::int32_t>::from_local(world(), 1, 9, {{0, 7, 100'000}}, op::max);
  const auto x = a.make_column_vector();
  const auto y = a.make_vector<std::int64_t>();
  x.fill(100'000);
  a.multiply_into(x, y);
  CHECK(y.load(0).get() == 10'000'000'000);
  if (a.owner(0) == me()) CHECK(*std::ranges::lower_bound(a.local().columns(0), 3U) == 7);
}

TEST_CASE("it travels, and a checkpoint restores it") {
  const IntEntries entries = random_entries(40, 30, 300, true);
  SparseOfInts a = assembled(world(), 40, 30, entries);
  CHECK(world()
            .exec_am_pe(
                next_pe(), [](const SparseOfInts& there) { return there.cols(); }, a)
            .get() == 30);
  Checkpoint checkpoint = Checkpoint::in_memory(world(), "sparse");
  checkpoint.track("a", a);
  checkpoint.save();
  for (const SparseOfInts& replaced : {SparseOfInts(), assembled(world(), 40, 30, {{1, 1, 1}})}) {
    a = replaced;
    CHECK(checkpoint.restore());
    CHECK(holds_model(a, model_of(entries)));
    CHECK((multiplied(a, a.make_column_vector(), a.make_vector()) ==
           product_of(model_of(entries), 40)));
  }
  a = assembled(world(), 4, 30, {});
  CHECK_FAILS(Error, "a sparse matrix of 40 by 30 int64", checkpoint.restore());
}

TEST_SUITE_END();
