#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/parameter_store.hpp>
#include <lamellar/roles.hpp>

namespace lamellar {

/// A sparse table of `values_per_key` values for each 64-bit key, which the servers hold in
/// contiguous ranges of keys. It is a handle, like a Darc, and any PE may use it. Servers need no
/// loop of their own. The instances of a server share its range, and each counts as a server below.
///
/// Keys are a contiguous range of any integer type or a braced list, in any order, and may repeat.
/// Values are flat. A call is one message to each server that it concerns, and is atomic there. A
/// bad key or a wrong number of values throws Error, and sends nothing. Calls are one-sided, and
/// may wait for credit. A ready future means that every server concerned has applied the push.
template <detail::ArrayElement V>
  requires(alignof(V) <= alignof(std::max_align_t))
class ParameterServer final : public detail::ParameterStore {
  using List = std::initializer_list<V>;

 public:
  using value_type = V;
  using ParameterStore::ParameterStore;

  /// Collective over the world. A push adds.
  ParameterServer(const Roles& roles, std::uint64_t key_count, std::size_t values_per_key = 1)
    requires std::invocable<op::Add, V, V>
      : ParameterServer(roles, key_count, values_per_key,
                        [](std::span<V> stored, std::span<const V> pushed) {
                          for (std::size_t i = 0; i < stored.size(); ++i)
                            stored[i] = op::add(stored[i], pushed[i]);
                        }) {}

  /// A push runs the server's own `update(stored, pushed)`, once for each occurrence of a key. It
  /// may capture, and is kept while any PE holds a handle. It may send, but a wait in it throws.
  template <std::invocable<std::span<V>, std::span<const V>> F>
    requires std::copy_constructible<F>
  ParameterServer(const Roles& roles, std::uint64_t key_count, std::size_t values_per_key, F update)
      : ParameterStore(team_state_of(roles.world()), roles.pes(Role::server), roles.group_size(),
                       key_count, values_per_key, sizeof(V), detail::type_summary<V>,
                       [update](void* stored, const void* pushed, std::size_t count) mutable {
                         std::invoke(update, std::span(static_cast<V*>(stored), count),
                                     std::span(static_cast<const V*>(pushed), count));
                       }) {}

  template <detail::RangeOf<V> R = List>
  Future<void> push(detail::Indices keys, const R& values) const {
    static_cast<void>(check(keys, std::ranges::size(values)));
    return start(keys, std::ranges::data(values), nullptr);
  }

  /// A key that was never pushed reads as zeros.
  Future<std::vector<V>> pull(detail::Indices keys) const {
    return detail::filled_vector<V>(check(keys, {}),
                                    [&](V* pulled) { return start(keys, nullptr, pulled); });
  }

  /// Reads the keys once the whole push has been applied.
  template <detail::RangeOf<V> R = List>
  Future<std::vector<V>> push_pull(detail::Indices keys, const R& values) const {
    return detail::filled_vector<V>(check(keys, std::ranges::size(values)), [&](V* pulled) {
      return start(keys, std::ranges::data(values), pulled);
    });
  }

  /// Collective over the world. Quiesces, and calls `f(key, values)` for each key that has been
  /// pushed, on the PE that holds it, as a HashMap's `for_each` does. `f` may change the values.
  template <std::invocable<std::uint64_t, std::span<V>> F>
  void for_each(F&& f) const {
    each_key([&f, count = values_per_key()](std::uint64_t key, void* values) {
      std::invoke(f, key, std::span(static_cast<V*>(values), count));
    });
  }
};

}  // namespace lamellar
