#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include <lamellar/detail/containers/lookahead.hpp>
#include <lamellar/detail/messaging/threads.hpp>
#include <lamellar/team.hpp>

// Makes a handler of a function that takes one of a container's values first. The container's
// Cursor says how a key leads to its value, and takes the lock.
namespace lamellar::detail {

/// What a visit does where its key is absent.
enum class Absent : std::uint8_t { add, skip, impossible };

/// What a visitor takes before its arguments.
enum class VisitorForm : std::uint8_t {
  value_only,
  with_context,
  own,  ///< One of the runtime's, which takes the part, the key, the value and whether it is new.
  wrong_type,
};

template <class Cursor, class Entry>
constexpr VisitorForm checked_form(VisitorForm form) {
  return std::is_convertible_v<typename Cursor::Value&, Entry> ? form : VisitorForm::wrong_type;
}

template <class Cursor, Absent IfAbsent, class F, class R, VisitorForm Form, class... Params>
struct Visit {
  using Key = typename Cursor::Key;
  using Result =
      std::conditional_t<IfAbsent != Absent::skip, R,
                         std::conditional_t<std::is_void_v<R>, bool, std::optional<Stored<R>>>>;

  template <class G, class... Args>
  static auto request(Object& part, Pe rank, const Key& key, const G& f, Args&&... args) {
    return Team(part.team_state())
        .exec_am_pe(rank, Visit{}, Handle(Handle::Lent{&part}), key, travelling(f),
                    std::forward<Args>(args)...);
  }

  template <class G, class... Args>
  [[gnu::always_inline]] static void post(Object& part, Pe rank, const Key& key, const G& f,
                                          Args&&... args) {
    TeamState& team = part.team_state();
    with_call(
        [&](auto /*call*/, const auto&... values) __attribute__((always_inline)) {
          send(team, team.member(rank), handler_for<&serve, RunKind::one_way, Visit>, values...);
        },
        Visit{}, Handle(Handle::Lent{&part}), key, travelling(f), std::forward<Args>(args)...);
  }

  Result operator()(Context& context, const Handle& container, Key key, F f,
                    Params... arguments) const {
    Cursor cursor(*object_of(container));
    NoSuspendScope scope;
    return apply(cursor, scope, context, std::move(key), f, std::move(arguments)...);
  }

  static void prefetch_request(const Reader& in)
    requires FixedVisit<Key, F, Params...>
  {
    prefetch_later_request<Cursor, F, Params...>(in);
  }

  /// The loop for posts. Those in a row to one container keep its lock.
  static void serve(Delivery& delivery) {
    Context context(*delivery.in.team, delivery.source);
    Reader& in = delivery.in;
    while (delivery.more()) {
      const auto id = load_bytes<ObjectId>(in.at);
      Cursor cursor(*in.pinned(id));
      NoSuspendScope scope;
      // NOLINTNEXTLINE(misc-const-correctness): only where the messages have a fixed size
      Lookahead<Cursor, F, Params...> ahead(delivery, cursor);
      do {
        ahead.prefetch(cursor, in);
        in.at += sizeof id;
        serve_one(delivery, cursor, scope, context);
      } while (delivery.more() && load_bytes<ObjectId>(in.at) == id);
    }
  }

  /// Calls the program's visitor.
  [[gnu::always_inline]] static R call([[maybe_unused]] Context& context,
                                       typename Cursor::Value& value, F& f, Params&&... arguments) {
    static_assert(Form != VisitorForm::wrong_type,
                  "lamellar: this visitor takes another type than the container's values; for "
                  "values of type V take `V&`, `const V&` or `auto&` first");
    if constexpr (Form == VisitorForm::wrong_type) {
      std::terminate();
    } else if constexpr (Form == VisitorForm::with_context) {
      return f(context, value, std::move(arguments)...);
    } else {
      return f(value, std::move(arguments)...);
    }
  }

 private:
  template <class Plain>
  friend class GuardedVisit;

  [[gnu::always_inline]] static void serve_one(Delivery& delivery, Cursor& cursor,
                                               NoSuspendScope& scope, Context& context) {
    Reader& in = delivery.in;
    Argument<Key> key(in);
    Argument<F> f(in);
    // NOLINTNEXTLINE(misc-const-correctness): only where there are none
    std::tuple<Argument<Params>...> arguments{Argument<Params>(in)...};
    delivery.count(Form != VisitorForm::own);
    try {
      std::apply(
          [&](auto&... each) __attribute__((always_inline)) {
            F&& function = f.pass();
            static_cast<void>(apply(cursor, scope, context, key.pass(), function, each.pass()...));
          },
          arguments);
    } catch (...) {
      fail_one_way(delivery.source, std::current_exception());
    }
  }

  [[gnu::always_inline]] static Result apply(Cursor& cursor, NoSuspendScope& scope,
                                             [[maybe_unused]] Context& context, Key&& key, F& f,
                                             Params&&... arguments) {
    auto* const found = cursor.find(scope, key);
    if constexpr (Form == VisitorForm::own) {
      return f(cursor.part(), key, found != nullptr ? *found : cursor.add(key), found == nullptr,
               std::move(arguments)...);
    } else if constexpr (IfAbsent == Absent::impossible) {
      return call(context, *found, f, std::move(arguments)...);
    } else if constexpr (IfAbsent == Absent::add) {
      return call(context, found != nullptr ? *found : cursor.add(std::move(key)), f,
                  std::move(arguments)...);
    } else if constexpr (std::is_void_v<R>) {
      if (found != nullptr) call(context, *found, f, std::move(arguments)...);
      return found != nullptr;
    } else {
      return found != nullptr
                 ? Result(std::in_place, call(context, *found, f, std::move(arguments)...))
                 : Result();
    }
  }
};

/// Counts a message that stands for many visits, and makes them. `begin(scope)` gives the function
/// that makes one, by its number. It is called again whenever the scope has ended in between.
template <class Begin>
[[gnu::always_inline]] inline void make_visits(Delivery& delivery, std::uint64_t count,
                                               Begin begin) {
  constexpr std::uint64_t most_under_lock = 4096;
  delivery.count(false);
  try {
    for (std::uint64_t done = 0; done < count;) {
      if (delivery.take_interruption()) catch_up(*delivery.in.team);
      NoSuspendScope scope;
      delivery.reset_float_mode();
      const auto visit = begin(scope);
      const std::uint64_t end = std::min(count, done + most_under_lock);
      do {
        delivery.reset_float_mode();
        visit(done);
      } while (++done != end && !delivery.is_interrupted());
    }
  } catch (...) {
    fail_one_way(delivery.source, std::current_exception());
  }
}

template <class Part, class F, class R, class... Params>
using OwnVisit = Visit<typename Part::Cursor, Absent::add, F, R, VisitorForm::own, Params...>;

/// The Visit for a function with that signature.
template <class Cursor, Absent IfAbsent, class F, class R, class First, class... Params>
auto visit_with(const std::function<R(First, Params...)>* /*signature*/) {
  static_assert(std::is_lvalue_reference_v<First>,
                "lamellar: a visitor that takes the entry by value would change a copy, so take it "
                "as `V&` or `const V&`");
  return Visit<Cursor, IfAbsent, F, std::remove_cvref_t<R>,
               checked_form<Cursor, First>(VisitorForm::value_only),
               std::remove_cvref_t<Params>...>{};
}
template <class Cursor, Absent IfAbsent, class F, class R, class First, class Entry,
          class... Params>
  requires std::same_as<std::remove_cvref_t<First>, Context>
auto visit_with(const std::function<R(First, Entry, Params...)>* /*signature*/) {
  visit_with<Cursor, IfAbsent, F>(static_cast<const std::function<R(Entry)>*>(nullptr));
  return Visit<Cursor, IfAbsent, F, std::remove_cvref_t<R>,
               checked_form<Cursor, Entry>(VisitorForm::with_context),
               std::remove_cvref_t<Params>...>{};
}

/// A function with `auto` parameters takes the arguments as they are.
template <class Cursor, Absent IfAbsent, class F, class... Args>
auto visit_for() {
  if constexpr (requires { typename SignatureOf<F>; }) {
    return visit_with<Cursor, IfAbsent, TravellingOf<F>>(
        static_cast<const SignatureOf<F>*>(nullptr));
  } else {
    using R = std::invoke_result_t<F&, typename Cursor::Value&, std::decay_t<Args>...>;
    return Visit<Cursor, IfAbsent, F, std::remove_cvref_t<R>, VisitorForm::value_only,
                 std::decay_t<Args>...>{};
  }
}

template <class Cursor, Absent IfAbsent, class F, class... Args>
using VisitFor = decltype(visit_for<Cursor, IfAbsent, F, Args...>());

}  // namespace lamellar::detail
