#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <iterator>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/detail/support/sized.hpp>
#include <lamellar/detail/support/travel_traits.hpp>

// Turns values into bytes and back. All PEs run one binary, so bytes are in the host's order.
namespace lamellar::detail {

template <class T>
T decode(Reader& in);

template <class T>
concept OrdersByState =
    (!std::is_empty_v<typename T::key_compare>) || (!std::is_empty_v<typename T::hasher>) ||
    (!std::is_empty_v<typename T::key_equal>);

template <class T>
void encode_container(Writer& out, const T& container) {
  static_assert(!OrdersByState<T>,
                "lamellar: a container's comparator or hash is made afresh on arrival, so give it "
                "one that holds no state");
  using Element = typename T::value_type;
  const auto count = static_cast<std::uint64_t>(std::ranges::distance(container));
  encode(out, count);
  if constexpr (FlatContainer<T>) {
    out.write(container.data(), count * sizeof(Element));
  } else if constexpr (is_instance<T, std::vector> && PlainData<Element>) {
    std::size_t size = 0;
    for (const auto& element : container) size += detail::wire_size<Element>(element);
    if (std::byte* at = out.claim(size)) {
      for (const auto& element : container) detail::write_sized<Element>(at, element);
    }
  } else {
    for (const auto& element : container) encode<Element>(out, element);
  }
}

template <class T>
void encode(Writer& out, const T& value) {
  constexpr Travel travel = travel_of<T>;
  if constexpr (!check_travels<T>()) {
    return;
  } else if constexpr (Flat<T>) {
    out.write(std::addressof(value), fixed_size<T>);
  } else if constexpr (travel == Travel::handle) {
    if (RefCounted* object = object_of(value)) out.pin(*object);
    encode(out, id_of(value));
    if constexpr (ViewingHandle<T>) encode(out, view_of(value));
  } else if constexpr (travel == Travel::own_codec) {
    OwnCodec<T>::write(out, value);
  } else if constexpr (travel == Travel::container) {
    encode_container(out, value);
  } else if constexpr (travel == Travel::array) {
    for (const auto& element : value) encode(out, element);
  } else if constexpr (travel == Travel::tuple) {
    std::apply([&out](const auto&... members) { (encode(out, members), ...); }, value);
  } else if constexpr (travel == Travel::optional) {
    encode(out, value.has_value());
    if (value) encode(out, *value);
  } else if constexpr (travel == Travel::variant) {
    encode(out, static_cast<std::uint16_t>(value.index()));
    std::visit([&out](const auto& held) { encode(out, held); }, value);
  } else {
    const NoRuntimeCalls scope("a type's serialize");
    OutputArchive(out).call_cereal(value);
  }
}

template <class T>
void decode_container(Reader& in, T& container) {
  using Element = typename T::value_type;
  const auto count = decode<std::uint64_t>(in);
  container.clear();
  if constexpr (FlatContainer<T>) {
    const std::byte* bytes = in.take(count * sizeof(Element));
    container.resize(count);
    if (count != 0)
      std::memcpy(static_cast<void*>(container.data()), bytes, count * sizeof(Element));
  } else if constexpr (requires { container.before_begin(); }) {
    auto last = container.before_begin();
    for (std::uint64_t i = 0; i < count; ++i)
      last = container.insert_after(last, decode<Element>(in));
  } else {
    if constexpr (requires { container.reserve(count); }) container.reserve(count);
    for (std::uint64_t i = 0; i < count; ++i) {
      if constexpr (requires { typename T::key_type; }) {
        container.emplace_hint(container.end(), decode<Element>(in));
      } else {
        container.push_back(decode<Element>(in));
      }
    }
  }
}

template <class T, std::size_t... I>
T decode_tuple([[maybe_unused]] Reader& in, std::index_sequence<I...> /*members*/) {
  // Braces make the members be read in order.
  return T{decode<std::remove_const_t<std::tuple_element_t<I, T>>>(in)...};
}

template <class T, std::size_t I = 0>
T decode_variant(Reader& in, std::size_t index) {
  if constexpr (I + 1 < std::variant_size_v<T>) {
    if (index != I) return decode_variant<T, I + 1>(in, index);
  }
  return T(std::in_place_index<I>, decode<std::variant_alternative_t<I, T>>(in));
}

/// What a message holds of a handle. The handle that it gives is valid while the batch is being
/// handled.
template <IsHandle T>
class Loan {
 public:
  explicit Loan(Reader& in) : lent_{static_cast<RefCounted*>(in.pinned(decode<ObjectId>(in)))} {
    if constexpr (ViewingHandle<T>) view_ = decode<View>(in);
  }

  [[nodiscard]] T pass() const {
    if constexpr (ViewingHandle<T>) {
      return T(lent_, view_);
    } else {
      return T(lent_);
    }
  }

 private:
  Handle::Lent lent_;
  View view_;
};

template <class T>
T decode(Reader& in) {
  constexpr Travel travel = travel_of<T>;
  if constexpr (!check_travels<T>()) {
    Reader::throw_overrun();
  } else if constexpr (Flat<T>) {
    std::array<std::byte, sizeof(T)> bytes{};
    in.read(bytes.data(), fixed_size<T>);
    return std::bit_cast<T>(bytes);
  } else if constexpr (travel == Travel::handle) {
    const T lent = Loan<T>(in).pass();
    return T(lent);
  } else if constexpr (travel == Travel::own_codec) {
    return OwnCodec<T>::read(in);
  } else if constexpr (travel == Travel::tuple) {
    return decode_tuple<T>(in, std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (travel == Travel::optional) {
    return decode<bool>(in) ? T(std::in_place, decode<typename T::value_type>(in)) : T();
  } else if constexpr (travel == Travel::variant) {
    return decode_variant<T>(in, decode<std::uint16_t>(in));
  } else {
    static_assert(std::is_default_constructible_v<T>,
                  "lamellar: a type with `serialize` is made before it is read, so give it a "
                  "default constructor");
    T value{};
    decode_into(in, value);
    return value;
  }
}

template <class T>
void decode_into(Reader& in, T& value) {
  constexpr Travel travel = travel_of<T>;
  if constexpr (Flat<T>) {
    in.read(static_cast<void*>(std::addressof(value)), fixed_size<T>);
  } else if constexpr (travel == Travel::container) {
    decode_container(in, value);
  } else if constexpr (travel == Travel::array) {
    for (auto& element : value) decode_into(in, element);
  } else if constexpr (travel == Travel::serialized) {
    const NoRuntimeCalls scope("a type's serialize");
    InputArchive(in).call_cereal(value);
  } else {
    value = decode<T>(in);
  }
}

// One archive serves a value and the members nested in it, so cereal's record of class versions
// and shared pointers spans them.
template <class T>
concept ForCereal = CerealWrapper<T> || travel_of<T> == Travel::serialized;

template <class Member>
void OutputArchive::write(Member&& member) {
  if constexpr (ForCereal<std::remove_cvref_t<Member>>) {
    call_cereal(std::forward<Member>(member));
  } else {
    encode(out_, member);
  }
}

template <class Member>
void InputArchive::read(Member&& member) {
  if constexpr (ForCereal<std::remove_cvref_t<Member>>) {
    call_cereal(std::forward<Member>(member));
  } else {
    decode_into(in_, member);
  }
}

}  // namespace lamellar::detail
