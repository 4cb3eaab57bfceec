// Reads and writes text files, for tests/jobs/files_test.py and sparse_test.py.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <sstream>
#include <thread>

#include "tests/harness/scenario.hpp"

using namespace lamellar;
using scenario::require;

namespace {

std::vector<std::string> fields_of(const std::string& text, char separator) {
  std::vector<std::string> fields;
  std::istringstream in(text);
  for (std::string field; std::getline(in, field, separator);) fields.push_back(field);
  return fields;
}

/// Adds a record's values to a text, apart by bars.
struct RecordPrinter {
  template <class... Values>
  void operator()(const Values&... values) const {
    std::ostringstream line;
    line.precision(15);
    (print(line, values), ...);
    std::string text = line.str();
    if (text.find("throw") != std::string::npos) throw std::runtime_error("the program threw");
    text.back() = '\x1e';
    std::ranges::replace(text, '\r', '~');
    *out += text;
  }

  template <class T>
  static void print(std::ostream& line, const T& value) {
    line << value << '|';
  }
  template <class T>
  static void print(std::ostream& line, const std::optional<T>& value) {
    value ? print(line, *value) : print(line, "none");
  }

  std::string* out;
};

/// The words are a kind, the names, a format's three parts with _ for none, and the paths.
void read_as_told(const World& world, const std::vector<std::string>& words, RecordPrinter print) {
  using Text = std::string_view;
  const std::string& kind = words[0];
  const std::vector<std::string> names = fields_of(words[1], ',');
  const auto given = [&](std::size_t i) {
    return words[2][i] != '_' ? std::optional(words[2][i]) : std::nullopt;
  };
  const CsvFormat format{given(0), given(1),
                         given(2) ? std::optional(given(2) == 'y') : std::nullopt};
  const FileSource source = std::span(words).subspan(3);
  if (kind == "lines") world.for_each_line(source, print);
  if (kind == "fastq") {
    const auto starts = [](Text text) {
      return text.starts_with('@') &&
             text.substr(text.find('\n', text.find('\n') + 1) + 1).starts_with('+');
    };
    world.for_each_record(source, starts, print);
  }
  if (kind == "mixed")
    world.for_each_row<std::int64_t, Text, std::optional<double>>(source, names, format, print);
  if (kind == "reals") world.for_each_row<double, float>(source, names, format, print);
  if (kind == "real") world.for_each_row<double>(source, names, format, print);
  if (kind == "texts")
    world.for_each_row<std::string, std::optional<Text>>(source, names, format, print);
  if (kind == "optional") world.for_each_row<std::optional<double>>(source, names, format, print);
  if (kind == "short") world.for_each_row<std::int16_t>(source, names, format, print);
  if (kind == "edges")
    world.for_each_edge(source, [&](std::uint64_t u, std::uint64_t v) { print(u, v); });
  if (kind == "weighted") world.for_each_edge(source, print);
  const auto print_entries = [&](const auto& matrix) {
    const auto band = matrix.local();
    for (std::uint64_t i = 0; i < band.rows(); ++i) {
      for (std::size_t k = 0; const std::uint64_t col : band.columns(i))
        print(band.row_begin() + i, col, band.values(i)[k++]);
    }
  };
  if (kind == "matrix") print_entries(SparseMatrix<double>::load_mtx(world, source));
  if (kind == "counts") print_entries(SparseMatrix<std::uint32_t>::load_mtx(world, source));
}

// Each line of a file tells of one read. For each, prints the error or what the PEs got.
SCENARIO(reads_files) {
  const World world;
  std::ifstream reads(arguments[0]);
  for (std::string line; std::getline(reads, line);) {
    std::string own;
    std::string error;
    try {
      read_as_told(world, fields_of(line, '\x1f'), {&own});
    } catch (const Error& thrown) {
      error = thrown.what();
    }
    require(world.broadcast(error, 0) == error, "all have the same error");
    const std::string all = world.all_reduce(own + '\x1c', op::sum);
    if (world.my_pe() == 0) std::cout << (error.empty() ? all : "error: " + error) << '\x1d';
  }
}

// Prints the rows of a table, or the error, and then the most memory that a PE had.
SCENARIO(counts_rows) {
  const World world;
  std::uint64_t rows = 0;
  std::string outcome;
  try {
    if (arguments[0] == "lines") {
      world.for_each_line(arguments[1], [&](std::string_view) { ++rows; });
    } else if (arguments[0] == "tags") {
      world.for_each_row<std::string_view, int>(arguments[1],
                                                [&](std::string_view, int) { ++rows; });
    } else {
      world.for_each_row<int, int>(arguments[1], [&](int, int) { ++rows; });
    }
    outcome = std::to_string(world.all_reduce(rows, op::sum));
  } catch (const Error& error) {
    outcome = error.what();
  }
  const std::uint64_t peak = world.all_reduce(scenario::peak_resident(), op::max);
  if (world.my_pe() == 0) std::cout << outcome << '\n' << peak << '\n';
}

// Waits for a line of standard input at the file's first line.
SCENARIO(reads_slowly) {
  const World world;
  world.for_each_line(arguments[0], [](std::string_view line) {
    std::string word;
    if (line == "wait") std::getline(std::cin, word);
    if (line == "sleep") std::this_thread::sleep_for(std::chrono::seconds(3));
  });
}

template <class T>
void multiply_from_file(const World& world, const std::string& from, const std::string& to) {
  const auto a = SparseMatrix<T>::load_mtx(world, from);
  a.save_mtx(to);
  a.transposed().save_mtx(to + ".transposed");
  const auto x = a.template make_column_vector<double>();
  for (std::size_t i = 0; i < x.local_size(); ++i)
    x.local_data()[i] = 1 / static_cast<double>(x.global_index(i) + 1);
  const auto y = a.template make_vector<double>();
  a.multiply_into(x, y);
  y.save_npy(to + ".npy");
}

// Takes a type, a file to load and one to save, any number of times.
SCENARIO(multiplies_files) {
  const World world;
  const std::map<std::string, decltype(&multiply_from_file<double>)> by_type{
      {"float64", multiply_from_file<double>},
      {"float32", multiply_from_file<float>},
      {"int64", multiply_from_file<std::int64_t>},
      {"uint64", multiply_from_file<std::uint64_t>}};
  for (std::size_t i = 0; i < arguments.size(); i += 3)
    by_type.at(arguments[i])(world, arguments[i + 1], arguments[i + 2]);
}

}  // namespace
