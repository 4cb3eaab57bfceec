#pragma once

#include <concepts>
#include <string>
#include <tuple>
#include <typeinfo>
#include <variant>

#include <lamellar/detail/io/npy_type.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/travel_traits.hpp>

// The names of types in a checkpoint. They are the same under every compiler, and are part of the
// format.
namespace lamellar::detail {

struct StoredType {
  std::string name;
  /// Equal values have equal bytes, as those with padding or in a hash table's order do not.
  bool is_canonical = true;
};

/// A number by NumPy's name, and anything else by its own and its size.
LAMELLAR_EXPORT std::string name_of_bytes(NpyType type, const std::type_info& info);
LAMELLAR_EXPORT std::string demangled(const std::type_info& info);

template <class T>
std::string name_of_bytes() {
  if constexpr (std::same_as<T, char>) return "char";
  return name_of_bytes(npy_type<T>, typeid(T));
}

template <class T>
StoredType stored_type();

/// Such as "tuple<int32,string>".
template <class... Members>
StoredType composed_of(const std::string& kind) {
  StoredType whole{kind + '<'};
  [[maybe_unused]] const auto add = [&whole](const StoredType& member) {
    whole.name += (whole.name.ends_with('<') ? "" : ",") + member.name;
    whole.is_canonical &= member.is_canonical;
  };
  (add(stored_type<std::remove_cv_t<Members>>()), ...);
  whole.name += '>';
  return whole;
}

template <template <class...> class Template, class... Members>
StoredType composed_as(const Template<Members...>* /*type*/, const std::string& kind) {
  return composed_of<Members...>(kind);
}

template <class T>
StoredType stored_type() {
  constexpr Travel travel = travel_of<T>;
  static_assert(travel != Travel::handle && travel != Travel::own_codec,
                "lamellar: a Darc, a region, a team or a container inside a value means nothing "
                "to a later job, so track the container or the value by itself");
  constexpr const T* type = nullptr;
  if constexpr (std::same_as<T, std::string>) {
    return {"string"};
  } else if constexpr (travel == Travel::container) {
    StoredType list = composed_of<typename T::value_type>("list");
    list.is_canonical &= !requires { typename T::hasher; };
    return list;
  } else if constexpr (travel == Travel::array) {
    return composed_of<ElementOf<T>>("array" + std::to_string(sizeof(T) / sizeof(ElementOf<T>)));
  } else if constexpr (travel == Travel::tuple) {
    return composed_as(type, "tuple");
  } else if constexpr (travel == Travel::optional) {
    return composed_as(type, "optional");
  } else if constexpr (travel == Travel::variant) {
    return composed_as(type, "variant");
  } else if constexpr (travel == Travel::bytes) {
    return {name_of_bytes<T>(), std::has_unique_object_representations_v<T> ||
                                    (std::floating_point<T> && sizeof(T) <= sizeof(double))};
  } else {
    return {demangled(typeid(T)), false};
  }
}

}  // namespace lamellar::detail
