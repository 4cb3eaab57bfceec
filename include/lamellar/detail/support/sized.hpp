// Values whose size on the wire is plain from the value, and from its bytes. So a message of them
// is written in one pass, and can be stepped over.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/support/travel_traits.hpp>

namespace lamellar::detail {

/// An element that is not aligned, as in a message.
template <class T>
T load_bytes(const std::byte* from) noexcept {
  std::array<std::byte, sizeof(T)> bytes;  // NOLINT(*-member-init): filled at once
  std::memcpy(bytes.data(), from, sizeof(T));
  return std::bit_cast<T>(bytes);
}

inline ObjectId id_of(const Handle& handle) noexcept {
  const RefCounted* object = object_of(handle);
  return object != nullptr ? object->id() : ObjectId{};
}

template <class T>
concept FlatContainer = std::ranges::contiguous_range<T> && Flat<typename T::value_type> &&
                        std::default_initializable<typename T::value_type>;

/// Travels as its length, and then a copy of its elements' bytes.
template <class T>
concept FlatSequence =
    (is_instance<T, std::basic_string> || is_instance<T, std::vector>) && FlatContainer<T>;

template <class T>
inline constexpr bool is_plain_data = Flat<T> || FlatSequence<T>;
template <class... Members>
inline constexpr bool is_plain_data<std::tuple<Members...>> =
    (is_plain_data<std::remove_const_t<Members>> && ...);  // NOLINT(misc-redundant-expression)
template <class First, class Second>
inline constexpr bool is_plain_data<std::pair<First, Second>> =
    is_plain_data<std::tuple<First, Second>>;
template <class T>
inline constexpr bool is_plain_data<std::optional<T>> = is_plain_data<std::remove_const_t<T>>;

/// Holds no handle, and has no `serialize`.
template <class T>
concept PlainData = is_plain_data<T>;

template <class T>
concept Sized = PlainData<T> || IsHandle<T>;

// Calls of these are qualified, or a program's function of the same name would be taken.

template <Sized T>
[[gnu::always_inline]] inline std::size_t wire_size([[maybe_unused]] const T& value) noexcept {
  if constexpr (Fixed<T>) {
    return fixed_size<T>;
  } else if constexpr (FlatSequence<T>) {
    return sizeof(std::uint64_t) + value.size() * sizeof(typename T::value_type);
  } else if constexpr (is_instance<T, std::optional>) {
    return sizeof(bool) + (value ? detail::wire_size(*value) : 0);
  } else {
    return std::apply(
        [](const auto&... members) { return (detail::wire_size(members) + ... + std::size_t{0}); },
        value);
  }
}

template <Fixed T>
[[gnu::always_inline]] inline void write_fixed(std::byte*& at, const T& value) noexcept {
  if constexpr (IsHandle<T>) {
    detail::write_fixed(at, id_of(value));
    if constexpr (ViewingHandle<T>) detail::write_fixed(at, view_of(value));
  } else {
    std::memcpy(at, std::addressof(value), fixed_size<T>);
    at += fixed_size<T>;
  }
}

/// Writes what `encode` would, but pins nothing.
template <Sized T>
[[gnu::always_inline]] inline void write_sized(std::byte*& at, const T& value) noexcept {
  if constexpr (Fixed<T>) {
    detail::write_fixed(at, value);
  } else if constexpr (FlatSequence<T>) {
    const std::size_t bytes = value.size() * sizeof(typename T::value_type);
    detail::write_fixed(at, std::uint64_t{value.size()});
    if (bytes != 0) std::memcpy(at, value.data(), bytes);
    at += bytes;
  } else if constexpr (is_instance<T, std::optional>) {
    detail::write_fixed(at, value.has_value());
    if (value) detail::write_sized(at, *value);
  } else {
    std::apply([&](const auto&... members) { (detail::write_sized(at, members), ...); }, value);
  }
}

/// Takes the bytes that `decode` would.
template <Sized T>
[[gnu::always_inline]] inline void skip(Reader& in) {
  if constexpr (Fixed<T>) {
    in.take(fixed_size<T>);
  } else if constexpr (FlatSequence<T>) {
    const auto count = load_bytes<std::uint64_t>(in.take(sizeof(std::uint64_t)));
    in.take(count * sizeof(typename T::value_type));
  } else if constexpr (is_instance<T, std::optional>) {
    if (load_bytes<bool>(in.take(sizeof(bool))))
      skip<std::remove_const_t<typename T::value_type>>(in);
  } else {
    [&]<std::size_t... I>(std::index_sequence<I...> /*members*/) {
      (skip<std::remove_const_t<std::tuple_element_t<I, T>>>(in), ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  }
}

}  // namespace lamellar::detail
