#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/detail/containers/per_owner.hpp>
#include <lamellar/detail/containers/visit.hpp>
#include <lamellar/detail/containers/workers.hpp>
#include <lamellar/team.hpp>

namespace lamellar::detail {

/// What a HashMap and a HashSet share.
template <class K, class V, class H>
class HashTable : public Handle {
 public:
  using key_type = K;

  [[nodiscard]] Team team() const { return Team(part().team_state()); }

  /// The rank of the member that holds a key.
  template <ArgumentFor<K> Key = K>
  [[nodiscard]] Pe owner(const Key& key) const {
    return part().owner(detail::convert<K>(key));
  }

  /// How many entries this PE holds now. It never waits, so a visitor may call it too.
  [[nodiscard]] std::size_t local_size() const { return part().size(); }

  /// One-sided. The future says whether the key was present.
  template <ArgumentFor<K> Key = K>
  Future<bool> erase(const Key& key) const {
    const auto erase_one = [](const Handle& table, const K& own) {
      NoSuspendScope scope;
      return Cursor(*object_of(table)).erase(scope, own);
    };
    return team().exec_am_pe(part().checked_owner(detail::convert<K>(key)), erase_one, handle(),
                             key);
  }

  /// @name The whole table
  /// These are collective. Each first quiesces the team, and so throws Error in a task or handler.
  /// Inside a `for_each` it throws too, unless it is on another container and either one of the two
  /// teams is of one PE, or both are the same and its members have equally many entries.
  /// @{
  [[nodiscard]] std::size_t size() const {
    return when_quiet(part(), {.call = Call::size}, [this] { return local_size(); });
  }

  /// Removes all entries, and frees their memory.
  void clear() const {
    change_when_quiet(part(), {.call = Call::clear}, [this] { part().clear(); });
  }

  /// Makes room for that many entries in the whole team, so that no table has to grow.
  void reserve(std::size_t total) const {
    change_when_quiet(part(), {.size = total, .call = Call::reserve},
                      [&] { part().reserve(total); });
  }

  /// Gives the system back the memory that the entries do not need.
  void shrink_to_fit() const {
    change_when_quiet(part(), {.call = Call::shrink_to_fit}, [this] { part().shrink_to_fit(); });
  }
  /// @}

  /// @cond
 protected:
  using Part = MapPart<K, V, H>;
  using Cursor = typename Part::Cursor;

  HashTable() = default;
  explicit HashTable(Lent lent) noexcept : Handle(lent) {}
  HashTable(TeamState& team, Call call)
      : Handle(create_object(team, {.type = type_summary<Part>, .call = call},
                             [&] { return std::make_unique<Part>(team); })) {}

  [[nodiscard]] Part& part() const { return part_of<Part>(*this); }

  /// What `Read{}(value)` gives for each key in order, with null for one that is absent.
  template <class Read, class R, class Found = std::vector<std::invoke_result_t<Read, V*>>>
  Future<Found> read_each(const R& keys) const {
    constexpr std::size_t most_keys = 2048;
    const Team members = team();
    // All the keys are read and checked before any is sent.
    struct Request {
      Pe rank;
      std::vector<K> keys;
      std::vector<std::size_t> origins;
    };
    std::vector<Request> requests;
    PerOwner<Request> open(members.num_pes());
    std::size_t count = 0;
    for (const auto& given : keys) {
      const K& key = detail::convert<K>(given);
      const Pe rank = part().checked_owner(key);
      Request& request = open[rank];
      request.rank = rank;
      request.keys.push_back(key);
      request.origins.push_back(count++);
      if (request.keys.size() == most_keys) requests.push_back(std::exchange(request, {}));
    }
    for (auto& [rank, rest] : std::move(open).take_from(members.my_pe() + 1)) {
      if (!rest.keys.empty()) requests.push_back(std::move(rest));
    }
    auto all = std::make_shared<Found>(count);
    std::vector<Future<void>> sent;
    for (Request& request : requests) {
      sent.push_back(transform(members.exec_am_pe(request.rank, read_own<Read, Found>, handle(),
                                                  std::exchange(request.keys, {})),
                               [all, origins = std::move(request.origins)](Found found) {
                                 for (std::size_t i = 0; i < found.size(); ++i)
                                   (*all)[origins[i]] = std::move(found[i]);
                               }));
    }
    return transform(when_all(std::move(sent)), [all] { return std::move(*all); });
  }

  /// Collective. Erases the entries for which `erases(key, value)` is true, and gives their number.
  template <class F>
  std::size_t each_entry(Call call, F erases) const {
    using enum NoSuspendScope::Allows;
    Part& own = part();
    const auto end = [](Part* looped) {
      const NoSuspendScope::Pause outside_outer_loops_lock;
      looped->end_loop();
    };
    std::unique_ptr<Part, decltype(end)> loop(nullptr, end);
    const auto begin = [&] {
      loop.reset(&own);
      own.begin_loop();
      return own.size();
    };
    return between_visits(own, call, begin, [&] {
      std::size_t erased = 0;
      if (call == Call::parallel_for_each) {
        on_workers(own.team_state(), own.num_shards(),
                   [&](std::size_t shard) { own.for_each_marked(shard, sends, erases); });
      } else {
        for (std::size_t shard = 0; shard < own.num_shards(); ++shard)
          erased += own.for_each_marked(shard, waits, erases);
      }
      return erased;
    });
  }

 private:
  [[nodiscard]] const Handle& handle() const noexcept { return *this; }

  template <class Read, class Found>
  static Found read_own(const Handle& table, const std::vector<K>& keys) {
    constexpr std::size_t ahead = Cursor::visits_ahead;
    Found found(keys.size());
    const Cursor cursor(*object_of(table));
    NoSuspendScope scope;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (i + ahead < keys.size()) cursor.prefetch(keys[i + ahead]);
      found[i] = Read{}(cursor.find(scope, keys[i]));
    }
    return found;
  }
  /// @endcond
};

}  // namespace lamellar::detail
