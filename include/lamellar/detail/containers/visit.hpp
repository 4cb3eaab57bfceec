#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/detail/messaging/remote_call.hpp>

// Makes a handler of a function that takes one of a HashMap's values first.
namespace lamellar::detail {

/// What a visit does where its key is absent.
enum class Absent : std::uint8_t { add, skip };

/// What a visitor takes before its arguments.
enum class VisitorForm : std::uint8_t { value_only, with_context, wrong_type };

template <class Part, class Entry>
constexpr VisitorForm checked_form(VisitorForm form) {
  return std::is_convertible_v<typename Part::Value&, Entry> ? form : VisitorForm::wrong_type;
}

template <class Part, Absent IfAbsent, class F, class R, VisitorForm Form, class... Params>
struct Visit {
  using Key = typename Part::Key;
  using Result =
      std::conditional_t<IfAbsent == Absent::add, R,
                         std::conditional_t<std::is_void_v<R>, bool, std::optional<Stored<R>>>>;

  Result operator()(Context& context, const Handle& map, Key key, F f, Params... arguments) const {
    NoSuspendScope scope;
    return apply(scope, context, map, std::move(key), f, std::move(arguments)...);
  }

  /// The loop for posts. A run of them keeps its lock, and so their cache misses overlap.
  static void serve(Delivery& delivery) {
    Context context(*delivery.in.team, delivery.source);
    NoSuspendScope scope;
    while (delivery.more()) {
      Reader& in = delivery.in;
      const Loan<Handle> map(in);
      Argument<Key> key(in);
      Argument<F> f(in);
      // NOLINTNEXTLINE(misc-const-correctness): only where there are none
      std::tuple<Argument<Params>...> arguments{Argument<Params>(in)...};
      delivery.count();
      try {
        std::apply(
            [&](auto&... each) __attribute__((always_inline)) {
              F&& function = f.pass();
              static_cast<void>(
                  apply(scope, context, map.pass(), key.pass(), function, each.pass()...));
            },
            arguments);
      } catch (...) {
        fail_one_way(delivery.source, std::current_exception());
      }
    }
  }

 private:
  [[gnu::always_inline]] static Result apply(NoSuspendScope& scope,
                                             [[maybe_unused]] Context& context, const Handle& map,
                                             Key&& key, F& f, Params&&... arguments) {
    const auto call = [&](typename Part::Value& value) -> R {
      static_assert(Form != VisitorForm::wrong_type,
                    "lamellar: this visitor takes another type than the map's values; for a "
                    "HashMap<K, V> take `V&`, `const V&` or `auto&` first");
      if constexpr (Form == VisitorForm::wrong_type) {
        std::terminate();
      } else if constexpr (Form == VisitorForm::with_context) {
        return f(context, value, std::move(arguments)...);
      } else {
        return f(value, std::move(arguments)...);
      }
    };
    const auto spot = static_cast<Part*>(object_of(map))->lock(scope, key);
    auto* const found = spot.find(key);
    if constexpr (IfAbsent == Absent::add) {
      return call(found != nullptr ? *found : spot.add(std::move(key)));
    } else if constexpr (std::is_void_v<R>) {
      if (found != nullptr) call(*found);
      return found != nullptr;
    } else {
      return found != nullptr ? Result(std::in_place, call(*found)) : Result();
    }
  }
};

/// The Visit for a function with that signature.
template <class Part, Absent IfAbsent, class F, class R, class First, class... Params>
auto visit_with(const std::function<R(First, Params...)>* /*signature*/) {
  static_assert(std::is_lvalue_reference_v<First>,
                "lamellar: a visitor that takes the entry by value would change a copy, so take it "
                "as `V&` or `const V&`");
  return Visit<Part, IfAbsent, F, std::remove_cvref_t<R>,
               checked_form<Part, First>(VisitorForm::value_only),
               std::remove_cvref_t<Params>...>{};
}
template <class Part, Absent IfAbsent, class F, class R, class First, class Entry, class... Params>
  requires std::same_as<std::remove_cvref_t<First>, Context>
auto visit_with(const std::function<R(First, Entry, Params...)>* /*signature*/) {
  visit_with<Part, IfAbsent, F>(static_cast<const std::function<R(Entry)>*>(nullptr));
  return Visit<Part, IfAbsent, F, std::remove_cvref_t<R>,
               checked_form<Part, Entry>(VisitorForm::with_context),
               std::remove_cvref_t<Params>...>{};
}

/// A function with `auto` parameters takes the arguments as they are.
template <class Part, Absent IfAbsent, class F, class... Args>
auto visit_for() {
  if constexpr (requires { typename SignatureOf<F>; }) {
    return visit_with<Part, IfAbsent, TravellingOf<F>>(static_cast<const SignatureOf<F>*>(nullptr));
  } else {
    using R = std::invoke_result_t<F&, typename Part::Value&, std::decay_t<Args>...>;
    return Visit<Part, IfAbsent, F, std::remove_cvref_t<R>, VisitorForm::value_only,
                 std::decay_t<Args>...>{};
  }
}

}  // namespace lamellar::detail
