#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <ranges>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace lamellar {

namespace detail {

/// Makes every bit of the result depend on every bit of the number (SplitMix64's last step).
constexpr std::uint64_t mix(std::uint64_t bits) noexcept {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// `std::apply` takes no other type that can be taken apart.
template <class K>
concept StandardTuple = requires(const K& key) {
  std::tuple_size<K>::value;
  std::get<0>(key);
} || std::same_as<K, std::tuple<>>;

}  // namespace detail

/// A well mixed hash that is the same on every PE: of what `std::hash` takes, of pairs, tuples and
/// sequences of such things, and of structs of integers with no padding.
template <class K>
struct Hash {
  std::uint64_t operator()(const K& key) const {
    std::uint64_t all = 0;
    [[maybe_unused]] const auto add = [&all]<class Part>(const Part& part) {
      all = detail::mix(all + 0x9e3779b97f4a7c15) ^ Hash<Part>{}(part);
    };
    // In GNU's dialect std::hash takes integers of 128 bits, and drops half of each.
    constexpr bool is_wide = (std::integral<K> || std::is_enum_v<K>) && sizeof key > sizeof all;
    if constexpr (!is_wide && requires { std::hash<K>{}(key); }) {
      all = std::hash<K>{}(key);
    } else if constexpr (std::ranges::input_range<const K> && !requires { typename K::hasher; }) {
      for (const auto& part : key) add(part);
    } else if constexpr (detail::StandardTuple<K>) {
      std::apply([&add](const auto&... parts) { (add(parts), ...); }, key);
    } else {
      static_assert(std::has_unique_object_representations_v<K>,
                    "lamellar: this key has no hash, so specialise std::hash for it or give the "
                    "HashMap a third template argument");
      all = std::hash<std::string_view>{}({reinterpret_cast<const char*>(&key), sizeof key});
    }
    return detail::mix(all);
  }
};

}  // namespace lamellar
