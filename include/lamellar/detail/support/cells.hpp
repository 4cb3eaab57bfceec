// What the templates that take a table's rows see of the library, which parses them.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <lamellar/detail/support/function_ref.hpp>

namespace lamellar::detail {

template <class T>
concept CellNumber =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, long double> ||
    (std::integral<T> && !std::same_as<T, bool> && !std::same_as<T, char> &&
     sizeof(T) <= sizeof(std::uint64_t));

template <class T>
concept PlainCell =
    CellNumber<T> || std::same_as<T, std::string_view> || std::same_as<T, std::string>;

template <class T>
concept OptionalCell =
    std::same_as<T, std::optional<typename T::value_type>> && PlainCell<typename T::value_type>;

template <class T>
concept CellValue = PlainCell<T> || OptionalCell<T>;

struct ColumnType {
  enum class Kind : std::uint8_t { text, signed_integer, unsigned_integer, real };

  [[nodiscard]] constexpr bool is_number() const noexcept { return kind != Kind::text; }

  Kind kind = Kind::text;
  std::uint8_t size = 0;
  bool is_optional = false;
};

template <CellValue T>
consteval ColumnType column_type() {
  using enum ColumnType::Kind;
  if constexpr (OptionalCell<T>) {
    ColumnType type = column_type<typename T::value_type>();
    type.is_optional = true;
    return type;
  } else if constexpr (std::floating_point<T>) {
    return {real, sizeof(T)};
  } else if constexpr (std::integral<T>) {
    return {std::signed_integral<T> ? signed_integer : unsigned_integer, sizeof(T)};
  } else {
    return {};
  }
}

/// The bytes of a number of its column's type.
using NumberBytes = std::array<std::byte, sizeof(long double)>;

struct Cell {
  template <CellValue T>
  [[nodiscard]] T as() const {
    if constexpr (OptionalCell<T>) {
      return text.empty() ? T() : T(as<typename T::value_type>());
    } else if constexpr (CellNumber<T>) {
      T value{};
      std::memcpy(&value, number.data(), sizeof value);
      return value;
    } else {
      return T(text);
    }
  }

  NumberBytes number{};
  std::string_view text;
};

using VisitRow = FunctionRef<void(std::span<const Cell>)>;

}  // namespace lamellar::detail
