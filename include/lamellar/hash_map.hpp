#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/visit.hpp>
#include <lamellar/hash.hpp>
#include <lamellar/team.hpp>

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
  requires std::copy_constructible<K> && std::movable<V> && std::is_empty_v<H> &&
           std::invocable<H, const K&>
class HashMap final : public detail::Handle {
  using Part = detail::MapPart<K, V, H>;
  using Absent = detail::Absent;
  using Call = detail::Call;

 public:
  using key_type = K;
  using mapped_type = V;

  /// An empty handle, to be assigned to. Using it throws Error.
  HashMap() = default;
  explicit HashMap(Lent lent) noexcept : Handle(lent) {}

  /// Collective.
  explicit HashMap(const Team& team)
      : Handle(create_object(team_state_of(team),
                             {.type = detail::type_summary<Part>, .call = Call::make_hash_map},
                             [&] { return std::make_unique<Part>(team_state_of(team)); })) {}

  [[nodiscard]] Team team() const { return Team(part().team_state()); }

  /// The rank of the member that holds a key.
  template <detail::ArgumentFor<K> Key = K>
  [[nodiscard]] Pe owner(const Key& key) const {
    return part().owner(detail::convert<K>(key));
  }

  /// How many entries this PE holds now. It never waits, so a visitor may call it too.
  [[nodiscard]] std::size_t local_size() const { return part().size(); }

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
    using Found = std::vector<std::optional<V>>;
    constexpr std::size_t most_keys = 2048;
    const Team members = team();
    // All the keys are read and checked before any is sent.
    struct Request {
      Pe rank;
      std::vector<K> keys;
      std::vector<std::size_t> origins;
    };
    std::vector<Request> requests;
    std::vector<Request> open(members.num_pes());
    std::size_t count = 0;
    for (const auto& given : keys) {
      const K& key = detail::convert<K>(given);
      const Pe rank = part().checked_owner(key);
      open[rank].rank = rank;
      open[rank].keys.push_back(key);
      open[rank].origins.push_back(count++);
      if (open[rank].keys.size() == most_keys) requests.push_back(std::exchange(open[rank], {}));
    }
    for (Pe turn = 1; turn <= open.size(); ++turn) {
      Request& rest = open[(members.my_pe() + turn) % open.size()];
      if (!rest.keys.empty()) requests.push_back(std::move(rest));
    }
    auto all = std::make_shared<Found>(count);
    std::vector<Future<void>> sent;
    for (Request& request : requests) {
      sent.push_back(detail::transform(
          members.exec_am_pe(request.rank, find_each, *this, std::exchange(request.keys, {})),
          [all, origins = std::move(request.origins)](Found found) {
            for (std::size_t i = 0; i < found.size(); ++i) (*all)[origins[i]] = std::move(found[i]);
          }));
    }

    return detail::transform(when_all(std::move(sent)), [all] { return std::move(*all); });
  }

  /// The future says whether the key was present.
  template <detail::ArgumentFor<K> Key = K>
  Future<bool> erase(const Key& key) const {
    const auto erase_one = [](const HashMap& map, const K& own) {
      detail::NoSuspendScope scope;
      return map.part().lock(scope, own).erase(own);
    };
    return team().exec_am_pe(part().checked_owner(detail::convert<K>(key)), erase_one, *this, key);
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
    post<Absent::add>(detail::convert<K>(key), f, std::forward<Args>(args)...);
  }
  template <detail::ArgumentFor<K> Key = K, detail::Callable F, class... Args>
  [[gnu::always_inline]] void post_visit_if_present(const Key& key, F f, Args&&... args) const {
    post<Absent::skip>(detail::convert<K>(key), f, std::forward<Args>(args)...);
  }
  /// @}

  /// @name The whole map
  /// These are collective. Each first quiesces the team, and so throws Error in a task or handler.
  /// Inside a `for_each` it throws too, unless it is on another map and one of the two teams is of
  /// one PE.
  /// @{
  [[nodiscard]] std::size_t size() const {
    return between_visits(part(), Call::map_size, [] {}, [this] { return local_size(); });
  }

  void clear() const {
    between_visits(part(), Call::map_clear, [this] { part().clear(); }, [] { return 0U; });
  }

  /// Calls `f(key, value)`, which may capture, on each entry that this PE held at the start, one
  /// after another, and returns when all that they sent has finished. No visit comes between the
  /// start and the end of a call, unless it waits. If it throws on one member, all throw.
  template <std::invocable<const K&, V&> F>
  void for_each(F&& f) const {
    each_entry(Call::map_for_each, [&f](const K& key, V& value) {
      std::invoke(f, key, value);
      return false;
    });
  }

  /// The same, and erases the entries for which `f` is true. Gives how many the team erased.
  template <std::predicate<const K&, V&> F>
  std::size_t erase_if(F&& f) const {
    return each_entry(Call::map_erase_if, [&f](const K& key, V& value) {
      return static_cast<bool>(std::invoke(f, key, value));
    });
  }
  /// @}

 private:
  [[nodiscard]] Part& part() const { return detail::part_of<Part>(*this); }

  static std::vector<std::optional<V>> find_each(const HashMap& map, const std::vector<K>& keys) {
    std::vector<std::optional<V>> found(keys.size());
    detail::NoSuspendScope scope;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (const V* value = map.part().lock(scope, keys[i]).find(keys[i])) found[i] = *value;
    }
    return found;
  }

  template <Absent IfAbsent, class F, class... Args>
  auto request(const K& key, const F& f, Args&&... args) const {
    return team().exec_am_pe(
        part().checked_owner(key), detail::visit_for<Part, IfAbsent, F, Args...>(),
        static_cast<const Handle&>(*this), key, detail::travelling(f), std::forward<Args>(args)...);
  }

  template <Absent IfAbsent, class F, class... Args>
  [[gnu::always_inline]] void post(const K& key, const F& f, Args&&... args) const {
    using Visit = decltype(detail::visit_for<Part, IfAbsent, F, Args...>());
    detail::TeamState& team = part().team_state();
    const Pe target = team.member(part().checked_owner(key));
    detail::with_call(
        [&](auto /*call*/, const auto&... values) __attribute__((always_inline)) {
          detail::send(team, target,
                       detail::handler_for<&Visit::serve, detail::RunKind::one_way, Visit>,
                       values...);
        },
        Visit{}, static_cast<const Handle&>(*this), key, detail::travelling(f),
        std::forward<Args>(args)...);
  }

  template <class F>
  std::size_t each_entry(Call call, F erases) const {
    Part& own = part();
    std::vector<K> keys;
    return between_visits(
        own, call, [&] { keys = own.keys(); },
        [&] {
          std::size_t erased = 0;
          for (const K& key : keys) {
            erased += own.lend(key, erases) ? 1 : 0;
            catch_up(own.team_state());
          }
          return erased;
        });
  }
};

}  // namespace lamellar
