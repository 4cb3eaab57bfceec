#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include <lamellar/detail/containers/set_labels.hpp>
#include <lamellar/hash.hpp>
#include <lamellar/team.hpp>

namespace lamellar {

/// Keys of any type that travels, in sets that can be joined, such as the connected components of a
/// graph. It is a handle, like a Darc, and takes keys as a HashMap does.
template <std::totally_ordered K, class H = Hash<K>>
  requires std::semiregular<K> && detail::HashOf<H, K>
class DisjointSet final : public detail::Handle {
  using Part = detail::ForestPart<K, H>;
  using Call = detail::Call;

 public:
  using key_type = K;

  /// An empty handle, to be assigned to. Using it throws Error.
  DisjointSet() = default;
  explicit DisjointSet(Lent lent) noexcept : Handle(lent) {}

  /// Collective.
  explicit DisjointSet(const Team& team)
      : Handle(detail::create_object(
            team_state_of(team),
            {.type = detail::type_summary<Part>, .call = Call::make_disjoint_set},
            [&] { return std::make_unique<Part>(team_state_of(team)); })) {}

  [[nodiscard]] Team team() const { return Team(part().team_state()); }

  /// One-sided. Joins the sets of two keys, and adds those that are new. It may wait for credit.
  template <detail::ArgumentFor<K> A = K, detail::ArgumentFor<K> B = K>
  void post_union(const A& a, const B& b) const {
    const K& one = detail::convert<K>(a);
    const K& other = detail::convert<K>(b);
    Part::check_key(one);
    Part::check_key(other);
    part().post_union(one, other);
  }

  /// One-sided. Adds a key, if it is new, as a set of its own.
  template <detail::ArgumentFor<K> Key = K>
  void post_insert(const Key& key) const {
    post_union(key, key);
  }

  /// @name All the sets
  /// These are collective, under the rules of a HashMap's `size`.
  /// @{

  /// The number of keys.
  [[nodiscard]] std::size_t size() const {
    return when_quiet(part(), {.call = Call::size}, [this] { return part().size(); });
  }

  /// The number of sets.
  [[nodiscard]] std::size_t count() const {
    return when_quiet(part(), {.call = Call::count_sets}, [this] {
      std::size_t roots = 0;
      part().scan([&roots](const K& key, const K& parent) { roots += key == parent ? 1 : 0; });
      return roots;
    });
  }

  void clear() const {
    change_when_quiet(part(), {.call = Call::clear}, [this] { part().clear(); });
  }

  /// Calls `f(key, least key of its set)`, which may capture, send and wait, for each key on one
  /// member. That is the member that would hold it in a HashMap. The sets are those at the start,
  /// and it returns when all that was sent has finished. If `f` throws on one member, all throw.
  template <std::invocable<const K&, const K&> F>
  void for_each(F&& f) const {
    std::optional<detail::SetLabels<K, H>> found;
    between_visits(
        part(), Call::for_each, [&] { return found.emplace(part()).keys.size(); },
        [&] {
          const auto& own = *found;  // NOLINT(bugprone-unchecked-optional-access): it has begun
          for (std::size_t i = 0; i < own.keys.size(); ++i)
            std::invoke(f, own.keys[i], own.labels[i]);
          return 0U;
        });
  }
  /// @}

 private:
  [[nodiscard]] Part& part() const { return detail::part_of<Part>(*this); }
};

}  // namespace lamellar
