// Reads a graph in parallel: an edge list as SNAP writes them, or a Matrix Market coordinate file.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

#include <lamellar/lamellar.hpp>

namespace edge_list {

using Vertex = std::uint64_t;

constexpr std::string_view separators = " \t,;";

/// Takes the next column off the line.
inline Vertex take_number(std::string_view& line) {
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
  std::string_view word = line.substr(0, line.find_first_of(separators));
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t", word.size())));
  if (line.starts_with(',') || line.starts_with(';')) line.remove_prefix(1);
  // Spreadsheets put quotes round their columns.
  if (word.size() > 2 && word.starts_with('"') && word.ends_with('"'))
    word = word.substr(1, word.size() - 2);

  Vertex number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error == std::errc() && end == word.data() + word.size()) return number;
  std::string shown(word.substr(0, 40));
  std::ranges::replace_if(shown, [](unsigned char byte) { return std::isprint(byte) == 0; }, '?');
  throw std::runtime_error("expected two vertex ids from 0 to 2^64 - 1, but found " +
                           (word.empty() ? "only one or none" : "'" + shown + "'"));
}

/// Whether a comment is the banner of a Matrix Market file. Throws for a dense one.
inline bool is_banner(std::string_view comment) {
  std::string text(comment.substr(0, 100));
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (!text.starts_with("%%matrixmarket")) return false;
  if (text.find("coordinate") != std::string::npos) return true;
  throw std::runtime_error("only the coordinate form of Matrix Market lists edges");
}

/// A spreadsheet's error, such as #N/A, is a lost id and not a comment.
inline bool is_comment(std::string_view text) {
  constexpr std::array errors{"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"};
  return text.starts_with('%') ||
         (text.starts_with('#') &&
          std::ranges::count(errors, text.substr(0, text.find_first_of(separators))) == 0);
}

/// What a PE, or several in a row, found.
struct Summary {
  bool matrix_market = false;
  std::uint64_t lines = 0;
  std::string first_line;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(matrix_market, lines, first_line);
  }

  static Summary join(const Summary& before, const Summary& after) {
    Summary both = before.lines != 0 ? before : after;
    both.matrix_market = before.matrix_market || after.matrix_market;
    both.lines = before.lines + after.lines;
    return both;
  }
};

/// A Matrix Market file begins with its rows, its columns and the number of its entries.
inline void check_size_line(const std::filesystem::path& path, const Summary& file) {
  std::string_view line = file.first_line;
  try {
    const Vertex rows = take_number(line);
    if (take_number(line) == rows && take_number(line) == file.lines - 1) return;
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw lamellar::Error(path.string() + ": the size line should give a square matrix and its " +
                        std::to_string(std::max<std::uint64_t>(file.lines, 1) - 1) +
                        " entries; the file is cut short, or is not a graph");
}

/// Collective. Calls `on_edge(u, v)` on some PE for each edge but self-loops. Throws
/// lamellar::Error on all.
template <std::invocable<Vertex, Vertex> OnEdge>
void read(const lamellar::Team& team, const std::filesystem::path& path, OnEdge on_edge) {
  Summary own;
  team.for_each_line(path, [&](std::string_view line) {
    const std::size_t start = line.find_first_not_of(separators);
    if (start == std::string_view::npos) return;
    if (is_comment(line.substr(start))) {
      own.matrix_market |= is_banner(line.substr(start));
      return;
    }
    if (own.lines++ == 0) own.first_line = line;
    const Vertex u = take_number(line);
    const Vertex v = take_number(line);
    if (u != v) on_edge(u, v);  // which also skips the size line of a square matrix
  });

  const Summary file = team.all_reduce(own, Summary::join);
  if (file.matrix_market) check_size_line(path, file);
}

}  // namespace edge_list
