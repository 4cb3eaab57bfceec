#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include <lamellar/detail/containers/combining_log.hpp>
#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/detail/containers/visit.hpp>

// The posts to a HashMap that their sender can combine.
namespace lamellar::detail {

template <class Op, class V>
concept CombinesValues = op_id<Op> != 0 && Folds<Op, V>;

/// The `post` of an operation.
template <class Part, class Op>
class MapUpdates {
  using K = typename Part::Key;
  using V = typename Part::Value;

 public:
  [[gnu::always_inline]] static void post(Part& part, const K& key, const V& value) {
    Part::check_key(key);
    if constexpr (combines_types<K, V>) {
      if (is_short(key) && is_short(value)) [[likely]] {
        if (LogCursor* const cursor = log_cursors.find(part, handler())) [[likely]] {
          return Log::add(*cursor, key, value);
        }
        return post_first(part, key, value);
      }
    }
    Send{part}(key, value);
  }

 private:
  struct Apply {
    void operator()(Part& /*part*/, const K& /*key*/, V& value, bool is_new, V&& given) const {
      value = is_new ? std::move(given) : Op{}(value, given);
    }
  };

  using Plain = OwnVisit<Part, Apply, void, V>;

  struct Send {
    [[gnu::always_inline]] void operator()(const K& key, const V& value) const {
      Plain::post(part, part.owner(key), key, Apply{}, value);
    }
    Part& part;
  };

  using Log = CombiningLog<Part, V, Op, Send>;

  static const Handler& handler() { return handler_for<&Plain::serve, RunKind::one_way, Plain>; }

  /// By value, so that the caller need not keep them in memory.
  [[gnu::noinline]] static void post_first(Part& part, K key, V value) {
    if (!log_cursors.has_room()) return Send{part}(key, value);
    std::shared_ptr<UpdateLog>& own = part.update_log(current_thread_index, op_id<Op>);
    if (!own) own = std::make_shared<Log>(part, Send{part});
    Log::add(UpdateLog::open(own, handler()), key, value);
    own->wait_if_forced();
  }
};

/// Sends a key, and how often it is to be visited.
template <class Part>
struct SendRepeats {
  void operator()(const typename Part::Key& key, std::uint64_t times) const {
    TeamState& team = part.team_state();
    send(team, team.member(part.owner(key)), handler, Handle(Handle::Lent{&part}), key, times);
  }
  Part& part;
  const Handler& handler;
};

/// A `post_visit` that is like any other of its kind but for the key. Where there are few keys, a
/// thread that makes many only counts them, and the owner repeats the visit.
template <class Part, class Plain, class F>
class RepeatedVisit {
  using K = typename Part::Key;
  using Log = CombiningLog<Part, std::uint64_t, op::Add, SendRepeats<Part>>;

 public:
  /// Other keys might fail to travel, which the caller would then not be told.
  static constexpr bool is_possible = std::is_empty_v<F> && Flat<F> &&
                                      (Flat<K> || is_instance<K, std::basic_string>) &&
                                      combines_types<K, std::uint64_t>;

  [[gnu::always_inline]] static void post(Part& part, const K& key, const F& f) {
    // A hash that throws must do so at the call. That of a number is put off until it is needed.
    const Pe owner = part.checked_owner(key);
    if (!is_short(key)) return Plain::post(part, owner, key, f);
    if (LogCursor* const cursor = log_cursors.find(part, handler()))
      return Log::add(*cursor, key, 1);
    Plain::post(part, owner, key, f);
    if (log_cursors.count_post(part.team_state())) [[unlikely]] {
      open_if_small(part);
    }
  }

 private:
  static const Handler& handler() { return handler_for<&serve, RunKind::one_way, Plain>; }

  [[gnu::noinline]] static void open_if_small(Part& part) {
    constexpr std::size_t most_keys = 4096;
    const std::size_t keys = (part.size() + 1) * part.team_state().size;
    if (keys > most_keys) return;
    UpdateLog::open(std::make_shared<Log>(part, SendRepeats<Part>{part, handler()}, keys),
                    handler());
  }

  static void serve(Delivery& delivery) {
    Reader& in = delivery.in;
    Context context(*in.team, delivery.source);
    while (delivery.more()) {
      const typename Part::Cursor cursor(*in.pinned(decode<ObjectId>(in)));
      const K key = decode<K>(in);
      const auto times = decode<std::uint64_t>(in);
      const F fresh = decode<F>(in);
      make_visits(delivery, times, [&](NoSuspendScope& scope) {
        auto* const found = cursor.find(scope, key);
        return [&, &value = found != nullptr ? *found : cursor.add(key)](std::uint64_t /*i*/) {
          F f = fresh;
          static_cast<void>(Plain::call(context, value, f));
        };
      });
    }
  }
};

}  // namespace lamellar::detail
