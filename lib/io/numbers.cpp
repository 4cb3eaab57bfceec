#include "lib/io/numbers.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/io/text.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

constexpr std::string_view digits = "0123456789";

/// Calls `use` with a zero of the type.
template <class Use>
auto with_number_type(ColumnType type, Use use) {
  if (type.kind == ColumnType::Kind::real) {
    if (type.size == sizeof(float)) return use(0.0F);
    return type.size == sizeof(double) ? use(0.0) : use(0.0L);
  }
  const bool is_signed = type.kind == ColumnType::Kind::signed_integer;
  switch (type.size) {
    case 1:
      return is_signed ? use(std::int8_t{}) : use(std::uint8_t{});
    case 2:
      return is_signed ? use(std::int16_t{}) : use(std::uint16_t{});
    case 4:
      return is_signed ? use(std::int32_t{}) : use(std::uint32_t{});
    default:
      return is_signed ? use(std::int64_t{}) : use(std::uint64_t{});
  }
}

template <class T>
T number_at(const void* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
const char* parse_prefix(const char* first, const char* last, NumberBytes& number) {
  T value{};
  const auto [end, error] = std::from_chars(first, last, value);
  std::memcpy(number.data(), &value, sizeof value);
  return error == std::errc() ? end : nullptr;
}

std::size_t count_digits(std::string_view text) {
  return std::min(text.size(), text.find_first_not_of(digits));
}

/// The marks that could stand between thousands in a number such as 12,345 or 1.234.567,8.
std::size_t count_groups(std::string_view text) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const std::size_t lead = count_digits(text);
  if (lead == 0 || lead > 3 || lead == text.size() || text.front() == '0') return 0;
  text.remove_prefix(lead);
  const char mark = text.front();
  if (std::string_view(".,' ").find(mark) == std::string_view::npos) return 0;
  std::size_t groups = 0;
  for (; text.starts_with(mark) && count_digits(text.substr(1)) == 3; text.remove_prefix(4))
    ++groups;
  const bool ends_well = text.empty() || ((text.front() == '.' || text.front() == ',') &&
                                          count_digits(text.substr(1)) == text.size() - 1);
  return ends_well ? groups : 0;
}

/// With a point for its mark, and no plus sign.
std::string plainly(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::string plain(text);
  std::ranges::replace(plain, ',', '.');
  return plain;
}

/// Invalid unless all of the text is the number.
template <class T>
std::errc parse_whole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return end == text.end() ? error : std::errc::invalid_argument;
}

[[noreturn]] void refuse_number(std::string_view text, std::string_view reason) {
  throw Error(fmt::format("{} {}", in_quotes(text), reason));
}

/// NumPy writes 1 as 1.000e+00, and R 100000 as 1e+05. But a spreadsheet writes an id of twelve
/// digits or more as 1.23457E+11, and that is not the id.
template <std::integral T>
T integer_from_real(std::string_view text, std::string_view plain) {
  using Limits = std::numeric_limits<T>;
  double real = 0;
  if (parse_whole(plain, real) == std::errc::invalid_argument)
    refuse_number(text, "is not a number");
  if (real != std::trunc(real) || (real == 0 && parse_whole(plain, real) != std::errc()))
    refuse_number(text, "is not a whole number");
  const bool is_in_digits = plain.find_first_not_of("-0123456789") == std::string_view::npos;
  if ((is_in_digits && real != 0) || real < static_cast<double>(Limits::min()) ||
      real > static_cast<double>(Limits::max())) {
    refuse_number(text, fmt::format("is not from {} to {}", +Limits::min(), +Limits::max()));
  }
  const auto written = std::ranges::count_if(plain.substr(0, plain.find_first_of("eE")),
                                             [](char byte) { return byte >= '0'; });
  const double size = std::abs(real);
  if (size >= 0x1p53 || (size >= 1e11 && size >= std::pow(10.0, static_cast<double>(written))))
    refuse_number(text, "has lost its last digits; save the column as whole numbers");
  return static_cast<T>(real);
}

void check_marks(std::string_view text, ColumnType type, DecimalMark mark) {
  const std::size_t first = text.find_first_of(".,' ");
  if (first == std::string_view::npos) return;
  if (count_groups(text) != 0) {
    const bool is_real = type.kind == ColumnType::Kind::real;
    const char taken = mark.known != 0 || !is_real ? mark.known : mark.usual;
    if (first + 4 == text.size() && text[first] == taken) return;
    refuse_number(text,
                  "may hold a thousands separator; save the file with none, or if that is the "
                  "decimal mark, name it in a CsvFormat");
  }
  if (const char own = evident_mark(text); own != 0 && mark.known != 0 && own != mark.known)
    refuse_number(text, fmt::format("is not a number with the decimal mark '{}'", mark.known));
}

}  // namespace

NumberParser parser_for(ColumnType type) {
  return with_number_type(type,
                          []<class T>(T /*zero*/) -> NumberParser { return parse_prefix<T>; });
}

void parse_number(std::string_view text, ColumnType type, DecimalMark mark, NumberBytes& number) {
  check_marks(text, type, mark);
  const std::string plain = plainly(text);
  with_number_type(type, [&]<class T>(T value) {
    if (const std::errc error = parse_whole(plain, value); error != std::errc()) {
      if constexpr (std::integral<T>) {
        value = integer_from_real<T>(text, plain);
      } else if (error == std::errc::invalid_argument) {
        refuse_number(text, "is not a number");
      } else {
        refuse_number(text, fmt::format("is out of the range of a real of {} bytes", sizeof(T)));
      }
    }
    std::memcpy(number.data(), &value, sizeof value);
  });
}

bool looks_like_number(std::string_view text) {
  text = trimmed(text);
  double real = 0;
  return count_groups(text) != 0 || parse_whole(plainly(text), real) != std::errc::invalid_argument;
}

char evident_mark(std::string_view text) {
  const std::size_t at = text.find_first_of(".,");
  if (at == std::string_view::npos || count_groups(trimmed(text)) != 0) return 0;
  return looks_like_number(text) ? text[at] : '\0';
}

void negate(ColumnType type, NumberBytes& number) {
  with_number_type(type, [&]<class T>(T /*zero*/) {
    const auto value = number_at<T>(number.data());
    T negative{};
    if constexpr (std::floating_point<T>) {
      negative = -value;
    } else if (__builtin_sub_overflow(T{}, value, &negative)) {
      throw Error(fmt::format("the type of the values cannot hold the negative of {}", +value));
    }
    std::memcpy(number.data(), &negative, sizeof negative);
  });
}

bool add_number(ColumnType type, void* sum, const void* term) {
  return with_number_type(type, [&]<class T>(T both) {
    if constexpr (std::floating_point<T>) {
      both = number_at<T>(sum) + number_at<T>(term);
    } else if (__builtin_add_overflow(number_at<T>(sum), number_at<T>(term), &both)) {
      return false;
    }
    std::memcpy(sum, &both, sizeof both);
    return true;
  });
}

bool is_zero(ColumnType type, const NumberBytes& number) {
  return with_number_type(type,
                          [&]<class T>(T zero) { return number_at<T>(number.data()) == zero; });
}

char* format_number(ColumnType type, const std::byte* number, char* first) {
  return with_number_type(type, [&]<class T>(T /*zero*/) {
    using Written = std::conditional_t<std::same_as<T, float>, double, T>;
    return std::to_chars(first, first + longest_number, Written{number_at<T>(number)}).ptr;
  });
}

}  // namespace lamellar::detail
