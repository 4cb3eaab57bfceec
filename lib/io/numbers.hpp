#pragma once

#include <string_view>

#include <lamellar/detail/support/cells.hpp>

// Numbers as tables hold them. `std::from_chars` parses each, once it is in the form that it takes.
namespace lamellar::detail {

/// Reads the number with which a text begins, in its plainest form. Gives its end, or null.
using NumberParser = const char* (*)(const char* first, const char* last, NumberBytes& number);
NumberParser parser_for(ColumnType type);

struct DecimalMark {
  char known;  ///< 0 if it is not.
  char usual;  ///< That which a number such as 1,234 is taken to hold if none is known.
};

/// Reads a whole cell, which may also have a plus sign or a decimal comma, or be an integer that is
/// written as a real. Throws Error with the text and the reason.
void parse_number(std::string_view text, ColumnType type, DecimalMark mark, NumberBytes& number);

/// Whether a person would take it for a number, under any convention.
bool looks_like_number(std::string_view text);

/// The decimal mark that a number cannot do without; 0 if it has none, or 1,234 may be meant.
char evident_mark(std::string_view text);

/// Throws Error if the type has no such number.
void negate(ColumnType type, NumberBytes& number);
/// False if the type cannot hold the sum.
bool add_number(ColumnType type, void* sum, const void* term);
bool is_zero(ColumnType type, const NumberBytes& number);
/// The shortest text that gives the number back, also to a reader that takes a float as a double.
/// There must be room for `longest_number`.
char* format_number(ColumnType type, const std::byte* number, char* first);
inline constexpr std::size_t longest_number = 64;

}  // namespace lamellar::detail
