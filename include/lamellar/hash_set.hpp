#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <ranges>
#include <vector>

#include <lamellar/hash.hpp>
#include <lamellar/hash_table.hpp>

namespace lamellar {

/// Distinct keys of any type that travels, spread over a team by their hash. It is a HashMap with
/// no values, and follows the same rules.
template <std::equality_comparable K, class H = Hash<K>>
  requires std::copy_constructible<K> && detail::HashOf<H, K>
class HashSet final : public detail::HashTable<K, detail::Unit, H> {
  using Unit = detail::Unit;
  using Base = detail::HashTable<K, Unit, H>;
  using Call = detail::Call;
  using Base::part;

 public:
  using value_type = K;

  /// An empty handle, to be assigned to. Using it throws Error.
  HashSet() = default;
  explicit HashSet(detail::Handle::Lent lent) noexcept : Base(lent) {}

  /// Collective.
  explicit HashSet(const Team& team) : Base(team_state_of(team), Call::make_hash_set) {}

  /// The future says whether the key was new. Of any number that insert it, exactly one hears so.
  template <detail::ArgumentFor<K> Key = K>
  Future<bool> insert(const Key& key) const {
    const K& own = detail::convert<K>(key);
    return Insert::request(part(), part().checked_owner(own), own, IsNew{});
  }

  /// The same with no future, which is the fastest way.
  template <detail::ArgumentFor<K> Key = K>
  [[gnu::always_inline]] void post_insert(const Key& key) const {
    const K& own = detail::convert<K>(key);
    Insert::post(part(), part().checked_owner(own), own, IsNew{});
  }

  template <detail::ArgumentFor<K> Key = K>
  Future<bool> contains(const Key& key) const {
    const K& own = detail::convert<K>(key);
    const auto nothing = [](const Unit& /*value*/) {};
    using Probe = detail::VisitFor<typename Base::Cursor, detail::Absent::skip, decltype(nothing)>;
    return Probe::request(part(), part().checked_owner(own), own, nothing);
  }

  /// The answers in the order of the keys, from a few messages to each owner.
  template <std::ranges::forward_range R = std::initializer_list<K>>
    requires detail::ArgumentFor<std::ranges::range_reference_t<const R>, K>
  Future<std::vector<bool>> batch_contains(const R& keys) const {
    return detail::transform(this->template read_each<IsPresent>(keys),
                             [](const std::vector<std::uint8_t>& found) {
                               return std::vector<bool>(found.begin(), found.end());
                             });
  }

  /// @name Loops
  /// These are collective, and work as a HashMap's do, with `f(key)`.
  /// @{
  template <std::invocable<const K&> F>
  void for_each(F&& f) const {
    this->each_entry(Call::for_each, keeping(f));
  }

  template <std::invocable<const K&> F>
  void parallel_for_each(F&& f) const {
    this->each_entry(Call::parallel_for_each, keeping(f));
  }

  template <std::predicate<const K&> F>
  std::size_t erase_if(F&& f) const {
    return this->each_entry(Call::erase_if, [&f](const K& key, Unit /*value*/) {
      return static_cast<bool>(std::invoke(f, key));
    });
  }
  /// @}

 private:
  struct IsNew {
    bool operator()(auto& /*part*/, const K& /*key*/, Unit /*value*/, bool is_new) const {
      return is_new;
    }
  };
  using Insert = detail::OwnVisit<typename Base::Part, IsNew, bool>;

  /// A byte, as replies on several threads could not share a vector of bools.
  struct IsPresent {
    std::uint8_t operator()(const Unit* value) const { return value != nullptr ? 1 : 0; }
  };

  template <class F>
  static auto keeping(F& f) {
    return [&f](const K& key, Unit /*value*/) {
      std::invoke(f, key);
      return false;
    };
  }
};

}  // namespace lamellar
