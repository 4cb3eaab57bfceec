#include <cmath>
#include <random>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {
constexpr std::array partitions{Partition::rows, Partition::cols};
}  // namespace

namespace {

template <class T>
void change_a_block(const Matrix<T>& matrix, std::vector<T>& model, std::mt19937& random,
                    std::size_t step) {
  const std::size_t rows = matrix.rows();
  const std::size_t cols = matrix.cols();
  const std::size_t row = random() % (rows / 2 + 1);
  const std::size_t col = random() % (cols / 2 + 1);
  const std::size_t height = random() % (rows - row + 1);
  const std::size_t width = random() % (cols - col + 1);
  const bool adds = step % 2 == 0;
  std::vector<T> given;
  std::vector<T> after;
  for (std::size_t at = 0; at < height * width; ++at) {
    T& element = model[(row + at / width) * cols + col + at % width];
    given.push_back(static_cast<T>(at % 11));
    element = adds ? element + static_cast<T>(pes()) * given.back() : given.back();
    after.push_back(element);
  }
  if (adds) matrix.add_block(row, col, height, width, given).get();
  if (!adds && me() == step % pes()) matrix.put_block(row, col, height, width, given).get();
  world().barrier();
  matrix.get_block_into(row, col, height, width, given).get();
  CHECK(given == after);
  world().barrier();
}

}  // namespace

TEST_SUITE_BEGIN("matrices");

TEST_CASE_TEMPLATE("random blocks agree with a serial matrix", T, float, double) {
  std::mt19937 random(7);
  for (const auto& [rows, cols] :
       {std::pair<std::size_t, std::size_t>{0, 0}, {1, 9}, {9, 2}, {3, 40'000}, {150, 170}}) {
    for (const Partition partition : partitions) {
      const Matrix<T> matrix(world(), rows, cols, partition);
      std::vector<T> model(rows * cols);
      std::iota(model.begin(), model.end(), 0);
      matrix.fill([&](std::size_t i, std::size_t j) { return i * matrix.cols() + j; });
      for (std::size_t step = 0; step < 8; ++step) {
        change_a_block(matrix, model, random, step);
      }
      CHECK(matrix.get_block(0, 0, rows, cols).get() == model);
      const LocalMatrix<T> own = matrix.local();
      CHECK(world().all_reduce(own.rows() * own.cols(), op::sum) == model.size());
      if (own.rows() * own.cols() == 0) continue;
      CHECK(own.data()[(own.rows() - 1) * own.stride()] ==
            model[(own.row_begin() + own.rows() - 1) * cols + own.col_begin()]);
    }
  }
}

TEST_CASE("add_block from every worker and from handlers loses no update") {
  const Matrix<double> matrix(world(), pes(), 2);
  const auto add = [](const Matrix<double>& to) {
    return to.add_block(0, 1, to.rows(), 1, std::vector(to.rows(), 1.0));
  };
  world().parallel_for(0, 200, [&](int i) {
    (i % 2 == 0 ? add(matrix) : world().exec_am_pe(next_pe(), add, matrix)).get();
  });
  CHECK(matrix.row_aggregate(Aggregate::sum).to_vector().get() ==
        std::vector(pes(), 200.0 * static_cast<double>(pes())));
}

TEST_CASE("a variance survives a large mean, and that of equal values is 0") {
  for (const Partition partition : partitions) {
    const Matrix<double> column(world(), 3, 1, partition);
    const Matrix<double> row(world(), 1, 3, partition);
    for (const Matrix<double>& matrix : {column, row}) {
      matrix.fill(
          [](std::size_t i, std::size_t j) { return 1e9 + 1 + static_cast<double>(i + j); });
      CHECK(matrix.aggregate(Aggregate::var) == 1);
    }
    CHECK(column.col_aggregate(Aggregate::var).load(0).get() == 1);
    CHECK(row.row_aggregate(Aggregate::stddev).load(0).get() == 1);

    const Matrix<double> flat(world(), 333, 777, partition);
    flat.fill([](std::size_t, std::size_t) { return 1e9 + 0.1; });
    CHECK(flat.aggregate(Aggregate::var) == 0);
    CHECK(flat.row_aggregate(Aggregate::var).max().get() == 0);
    CHECK(flat.col_aggregate(Aggregate::var).min().get() == 0);
  }
}

TEST_CASE("a long sum keeps its precision, and an aggregate moves no part of the matrix") {
  const Matrix<double> matrix(world(), 1'000'000, 2);
  matrix.fill([](std::size_t, std::size_t) { return 0.1; });
  const std::uint64_t before = world().stats().bytes_sent;
  // One addition after another would be off by 1e-6.
  CHECK(std::abs(matrix.col_aggregate(Aggregate::sum).load(1).get() - 1e5) < 1e-9);
  CHECK(std::abs(matrix.aggregate(Aggregate::sum) - 2e5) < 1e-9);
  CHECK(matrix.row_argmax().size() == matrix.rows());
  CHECK(world().stats().bytes_sent - before < 50'000);
}

TEST_CASE("bands of any sizes join in rank order, and each member keeps its own") {
  const auto lines_of = [](Pe rank) { return rank % 3 == 1 ? 0 : 2 * rank + 1; };
  std::size_t first = 0;
  std::size_t total = 0;
  for (Pe rank = 0; rank < pes(); ++rank) {
    if (rank == me()) first = total;
    total += lines_of(rank);
  }
  const std::size_t own = lines_of(me());
  for (const Partition partition : partitions) {
    const bool by_rows = partition == Partition::rows;
    const auto shape = [&](std::size_t lines) {
      return by_rows ? std::pair(lines, 3UL) : std::pair(3UL, lines);
    };
    const auto [rows, cols] = shape(own);
    const auto [all_rows, all_cols] = shape(total);
    std::vector<float> band;
    for (std::size_t at = 0; at < rows * cols; ++at) {
      band.push_back(
          static_cast<float>(by_rows ? first * cols + at : at / cols * total + first + at % cols));
    }
    std::vector<float> model(3 * total);
    std::iota(model.begin(), model.end(), 0);
    for (const Matrix<float>& matrix :
         {Matrix<float>::from_local(world(), rows, cols, band, partition),
          Matrix<float>::from_local(world(), all_rows, all_cols, band, partition)}) {
      CHECK(std::pair(matrix.rows(), matrix.cols()) == shape(total));
      CHECK(std::pair(matrix.local().rows(), matrix.local().cols()) == shape(own));
      CHECK(matrix.get_block(0, 0, matrix.rows(), matrix.cols()).get() == model);
      CHECK(matrix.row_argmax().to_vector().get() == std::vector(matrix.rows(), matrix.cols() - 1));
    }
  }
  CHECK_FAILS(Error, "PE 0 gave 3 values for a band of 2 by 2",
              Matrix<float>::from_local(world(), 2, 2, {1, 2, 3}));
  if (pes() == 1) return;
  CHECK_FAILS(Error, "PE 0 gave a band with 1 columns, but PE 1 one with 2",
              Matrix<float>::from_local(world(), 1, me() + 1, std::vector<float>(me() + 1)));
}

TEST_CASE("one member that asks for an aggregate gets the collective's bits") {
  for (const auto& [rows, cols] : {std::pair<std::size_t, std::size_t>{2, 3}, {2100, 19}}) {
    for (const Partition partition : partitions) {
      const Matrix<double> matrix(world(), rows, cols, partition);
      matrix.fill([](std::size_t i, std::size_t j) { return std::sin(31 * i + 7 * j * j); });
      const bool asks = me() + 1 == pes();
      for (const Aggregate kind : {Aggregate::sum, Aggregate::max, Aggregate::stddev}) {
        const double all = matrix.aggregate(kind);
        const ReadOnlyArray<double> by_row = matrix.row_aggregate(kind);
        const ReadOnlyArray<double> by_col = matrix.col_aggregate(kind);
        if (!asks) continue;
        CHECK(matrix.get_aggregate(kind).get() == all);
        CHECK(matrix.get_row_aggregate(kind).get() == by_row.to_vector().get());
        CHECK(matrix.get_col_aggregate(kind).get() == by_col.to_vector().get());
      }
      CHECK(matrix.get_row_argmax().get() == matrix.row_argmax().to_vector().get());
      CHECK(matrix.get_row_argmin().get() == matrix.row_argmin().to_vector().get());
      CHECK(matrix.get_col_argmax().get() == matrix.col_argmax().to_vector().get());
      CHECK(matrix.get_col_argmin().get() == matrix.col_argmin().to_vector().get());
    }
  }
  CHECK_FAILS(Error, "has no least", Matrix<float>(world(), 2, 0).get_aggregate(Aggregate::min));
}

TEST_CASE("misuse of a matrix is an error on every member") {
  const Matrix<float> matrix(world(), 4, 5);
  CHECK_FAILS(Error, "2 by 2 from (3, 0) is outside the matrix of 4 by 5",
              matrix.get_block(3, 0, 2, 2));
  CHECK_FAILS(Error, "from (0, -1)", matrix.get_block(0, -1, 1, 2));
  CHECK_FAILS(Error, "has 2 elements, but the range has 3",
              matrix.put_block(0, 0, 1, 2, {1, 2, 3}));
  CHECK_FAILS(Error, "no good", matrix.fill([](std::size_t i, std::size_t) {
    return i == 3 ? throw Error("no good") : 1;
  }));
  CHECK_FAILS(Error, "a row of a matrix of 2 by 0 has no least",
              Matrix<float>(world(), 2, 0).row_argmin());
  CHECK_FAILS(OutOfMemory, "cannot allocate", Matrix<float>(world(), 1UL << 40, 1UL << 40));
  if (pes() == 1) return;
  CHECK_FAILS(CollectiveMismatch, "with 1 columns but PE",
              Matrix<float>(world(), 2, 1 + 65'536 * me()));
  CHECK_FAILS(CollectiveMismatch, "an aggregate",
              matrix.aggregate(me() == 0 ? Aggregate::sum : Aggregate::mean));
}

TEST_SUITE_END();
