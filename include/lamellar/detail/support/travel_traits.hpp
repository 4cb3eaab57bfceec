#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include <lamellar/detail/support/archive.hpp>
#include <lamellar/detail/support/handle.hpp>

// Sorts types by how they travel.
namespace lamellar::detail {

/// Specialised, with static `write` and `read`, for the runtime's types that are not Handles.
template <class T>
struct OwnCodec;

enum class Travel : std::uint8_t {
  handle,
  own_codec,
  pointer,
  view,
  closure,
  serialized,
  container,
  array,
  tuple,
  optional,
  variant,
  bytes,
  impossible,
};

template <class T>
inline constexpr bool is_view =
    is_instance<T, std::basic_string_view> || is_instance<T, std::initializer_list> ||
    is_instance<T, std::reference_wrapper>;
template <class T, std::size_t N>
inline constexpr bool is_view<std::span<T, N>> = true;

template <class T>
inline constexpr bool is_array = std::is_array_v<T>;
template <class T, std::size_t N>
inline constexpr bool is_array<std::array<T, N>> = true;

template <class T>
using ElementOf = std::remove_cvref_t<decltype(*std::begin(std::declval<T&>()))>;

template <class Class>
Class* class_of(void (Class::*)());

/// Not a class that derives from a container and adds members, which would be left behind.
template <class T>
concept Container = sizeof(*class_of(&T::clear)) == sizeof(T) && requires(T& container) {
  typename T::allocator_type;
  typename T::value_type;
  container.begin();
  container.end();
};

/// A lambda that captures is the one kind of callable that can be copied but not assigned.
template <class T>
concept CapturingLambda = std::is_class_v<T> && !std::is_copy_assignable_v<T> &&
                          !std::is_move_assignable_v<T> && requires { &T::operator(); };

template <class T>
concept MemberSerialized =
    cereal::traits::has_member_serialize<T, OutputArchive>::value ||
    cereal::traits::has_member_versioned_serialize<T, OutputArchive>::value ||
    cereal::traits::has_member_save<T, OutputArchive>::value;

template <class T>
concept Serialized =
    std::is_class_v<T> && cereal::traits::is_output_serializable<T, OutputArchive>::value;

// The standard library's types come before `Serialized`, which would make the answer depend on
// which of cereal's headers a file includes.
template <class T>
consteval Travel classify() {
  using enum Travel;
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    return bytes;
  } else if constexpr (std::is_pointer_v<T> || std::is_member_function_pointer_v<T>) {
    return pointer;
  } else if constexpr (is_view<T> || std::is_reference_v<T>) {
    return view;
  } else if constexpr (IsHandle<T>) {
    return handle;
  } else if constexpr (requires { sizeof(OwnCodec<T>); }) {
    return own_codec;
  } else if constexpr (is_array<T>) {
    return array;
  } else if constexpr (is_instance<T, std::tuple> || is_instance<T, std::pair>) {
    return tuple;
  } else if constexpr (is_instance<T, std::optional>) {
    return optional;
  } else if constexpr (is_instance<T, std::variant>) {
    return variant;
  } else if constexpr (Container<T>) {
    return MemberSerialized<T> ? serialized : container;
  } else if constexpr (CapturingLambda<T>) {
    return closure;
  } else if constexpr (Serialized<T>) {
    return serialized;
  } else {
    return std::is_trivially_copyable_v<T> ? bytes : impossible;
  }
}

template <class T>
inline constexpr Travel travel_of = classify<std::remove_cv_t<T>>();

template <class T>
consteval bool classify_flat() {
  if constexpr (travel_of<T> == Travel::array) {
    return classify_flat<ElementOf<T>>();
  } else {
    return travel_of<T> == Travel::bytes;
  }
}

/// Travels as a copy of its bytes.
template <class T>
concept Flat = classify_flat<T>();

/// Always takes the same number of bytes, so it can be written without measuring.
template <class T>
concept Fixed = Flat<T> || IsHandle<T>;

template <Fixed T>
inline constexpr std::size_t fixed_size =
    IsHandle<T>          ? sizeof(ObjectId) + (ViewingHandle<T> ? sizeof(View) : 0)
    : std::is_empty_v<T> ? 0
                         : sizeof(T);

/// Stops the build with a sentence if `T` itself cannot travel. What it holds is checked when
/// that is encoded.
template <class T>
consteval bool check_travels() {
  constexpr Travel travel = travel_of<T>;
  static_assert(travel != Travel::pointer,
                "lamellar: a pointer means nothing on another PE, so send the value, a "
                "std::string, a std::vector or a Darc instead");
  static_assert(travel != Travel::view,
                "lamellar: a string_view, span or reference cannot travel, so use a std::string, "
                "a std::vector or the value instead");
  static_assert(travel != Travel::closure,
                "lamellar: a lambda that captures cannot travel, so pass what it captures as "
                "arguments instead");
  static_assert(travel != Travel::impossible,
                "lamellar: this type cannot travel, so make it trivially copyable or give it "
                "`template <class Archive> void serialize(Archive&)`");
  return travel != Travel::pointer && travel != Travel::view && travel != Travel::closure &&
         travel != Travel::impossible;
}

}  // namespace lamellar::detail
