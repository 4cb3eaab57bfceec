#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/map_updates.hpp>
#include <lamellar/detail/containers/top_k.hpp>
#include <lamellar/hash.hpp>
#include <lamellar/hash_table.hpp>

namespace lamellar {

/// Keys and values of any types that travel, spread over a team by the keys' hash. It is a handle,
/// like a Darc. `H` holds no state, and gives a key the same hash on every PE.
///
/// A visitor is a handler that takes `V&` first, or after its Context. It runs on the key's owner,
/// atomically for that key. It may send anything, but a wait in it throws Error.
///
/// The calls that take keys are one-sided, copy their arguments and may wait for credit. A ready
/// future means that the change is visible to all; a visitor's exception reaches it as RemoteError.
/// A key that is not equal to itself, such as one that holds a NaN, throws Error at the call.
template <std::equality_comparable K, std::default_initializable V, class H = Hash<K>>
  requires std::copy_constructible<K> && std::movable<V> && detail::HashOf<H, K>
class HashMap final : public detail::HashTable<K, V, H> {
  using Base = detail::HashTable<K, V, H>;
  using Absent = detail::Absent;
  using Call = detail::Call;
  using Base::part;

  template <Absent IfAbsent, class F, class... Args>
  using Visit = detail::VisitFor<typename Base::Cursor, IfAbsent, F, Args...>;

 public:
  using mapped_type = V;

  /// An empty handle, to be assigned to. Using it throws Error.
  HashMap() = default;
  explicit HashMap(detail::Handle::Lent lent) noexcept : Base(lent) {}

  /// Collective.
  explicit HashMap(const Team& team) : Base(team_state_of(team), Call::make_hash_map) {}

  template <detail::ArgumentFor<K> Key = K, detail::ArgumentFor<V> Value = V>
  Future<void> insert_or_assign(const Key& key, const Value& value) const {
    return visit(key, [](V& entry, V given) { entry = std::move(given); }, value);
  }

  template <detail::ArgumentFor<K> Key = K>
  Future<std::optional<V>> find(const Key& key) const {
    return visit_if_present(key, [](const V& entry) { return entry; });
  }

  /// The values in the order of the keys, from a few messages to each owner.
  template <std::ranges::forward_range R = std::initializer_list<K>>
    requires detail::ArgumentFor<std::ranges::range_reference_t<const R>, K>
  Future<std::vector<std::optional<V>>> batch_find(const R& keys) const {
    return this->template read_each<Copy>(keys);
  }

  /// Runs `f(value, args...)`, on a new `V{}` if the key is absent. The future gives its result.
  template <detail::ArgumentFor<K> Key = K, detail::Callable F, class... Args>
  auto visit(const Key& key, F f, Args&&... args) const {
    return request<Absent::add>(detail::convert<K>(key), f, std::forward<Args>(args)...);
  }

  /// The future gives an optional of the result or, where `f` has none, whether it ran.
  template <detail::ArgumentFor<K> Key = K, detail::Callable F, class... Args>
  auto visit_if_present(const Key& key, F f, Args&&... args) const {
    return request<Absent::skip>(detail::convert<K>(key), f, std::forward<Args>(args)...);
  }

  /// @name Visits with no future
  /// The fastest way. If `f` throws, the job ends.
  /// @{
  template <detail::ArgumentFor<K> Key = K, detail::Callable F, class... Args>
  [[gnu::always_inline]] void post_visit(const Key& key, F f, Args&&... args) const {
    send<Absent::add>(detail::convert<K>(key), f, std::forward<Args>(args)...);
  }
  template <detail::ArgumentFor<K> Key = K, detail::Callable F, class... Args>
  [[gnu::always_inline]] void post_visit_if_present(const Key& key, F f, Args&&... args) const {
    send<Absent::skip>(detail::convert<K>(key), f, std::forward<Args>(args)...);
  }
  /// @}

  /// Combines a key's value with this one, by `op::add`, `mul`, `min`, `max`, `bit_and`, `bit_or`
  /// or `bit_xor`. An absent key takes the value. Updates to one key may be combined before they
  /// leave, which `wait_all` and `quiesce` make them do. If an operator throws, the job ends.
  template <detail::CombinesValues<V> Op, detail::ArgumentFor<K> Key = K,
            detail::ArgumentFor<V> Value = V>
  [[gnu::always_inline]] void post(Op /*op*/, const Key& key, const Value& value) const {
    detail::MapUpdates<typename Base::Part, Op>::post(part(), detail::convert<K>(key),
                                                      detail::convert<V>(value));
  }

  /// @name Loops
  /// These are collective, under the rules of `size`.
  /// @{

  /// Calls `f(key, value)`, which may capture, on each entry that this PE held at the start, one
  /// after another, and returns when all that they sent has finished. No visit comes between the
  /// start and the end of a call, unless it waits. If it throws on one member, all throw.
  template <std::invocable<const K&, V&> F>
  void for_each(F&& f) const {
    this->each_entry(Call::for_each, keeping(f));
  }

  /// The same on all workers at once. `f` may send, but a wait in it throws Error.
  template <std::invocable<const K&, V&> F>
  void parallel_for_each(F&& f) const {
    this->each_entry(Call::parallel_for_each, keeping(f));
  }

  /// Like `for_each`, and erases the entries for which `f` is true. Gives how many the team erased.
  template <std::predicate<const K&, V&> F>
  std::size_t erase_if(F&& f) const {
    return this->each_entry(Call::erase_if, [&f](const K& key, V& value) {
      return static_cast<bool>(std::invoke(f, key, value));
    });
  }

  /// Gives every member the first `k` entries: those with the greatest values, unless `before` is
  /// given. That compares two pairs of a key and a value, or two values. Ties go by key.
  template <detail::OrdersEntriesOrValues<K, V> Before = detail::Greatest>
    requires std::totally_ordered<K> && std::copyable<V>
  [[nodiscard]] std::vector<std::pair<K, V>> top_k(std::size_t k, Before before = {}) const {
    return detail::top_k(part(), k, std::move(before));
  }
  /// @}

 private:
  struct Copy {
    std::optional<V> operator()(const V* value) const {
      return value != nullptr ? std::optional<V>(std::in_place, *value) : std::nullopt;
    }
  };

  template <class F>
  static auto keeping(F& f) {
    return [&f](const K& key, V& value) {
      std::invoke(f, key, value);
      return false;
    };
  }

  template <Absent IfAbsent, class F, class... Args>
  auto request(const K& key, const F& f, Args&&... args) const {
    return Visit<IfAbsent, F, Args...>::request(part(), part().checked_owner(key), key, f,
                                                std::forward<Args>(args)...);
  }

  template <Absent IfAbsent, class F, class... Args>
  [[gnu::always_inline]] void send(const K& key, const F& f, Args&&... args) const {
    using Plain = Visit<IfAbsent, F, Args...>;
    using Repeated = detail::RepeatedVisit<typename Base::Part, Plain, F>;
    if constexpr (IfAbsent == Absent::add && sizeof...(Args) == 0 && Repeated::is_possible) {
      Repeated::post(part(), key, f);
    } else {
      Plain::post(part(), part().checked_owner(key), key, f, std::forward<Args>(args)...);
    }
  }
};

}  // namespace lamellar
