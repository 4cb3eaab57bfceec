#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/array_local.hpp>
#include <lamellar/detail/containers/loop.hpp>
#include <lamellar/detail/support/locks.hpp>
#include <lamellar/detail/support/pairwise.hpp>
#include <lamellar/distribution.hpp>
#include <lamellar/team.hpp>

namespace lamellar {

namespace detail {

/// The value of an item: of an atomic element what it holds, and of several a pair or a tuple.
template <class Item>
std::remove_cvref_t<Item> item_value(Item&& item) {
  return std::forward<Item>(item);
}
template <class Item>
  requires is_instance<std::remove_cvref_t<Item>, AtomicElement>
auto item_value(Item&& item) {
  return item.load();
}
template <class First, class Second, class... More>
auto item_value(First&& first, Second&& second, More&&... more) {
  if constexpr (sizeof...(More) == 0) {
    return std::pair(item_value(std::forward<First>(first)),
                     item_value(std::forward<Second>(second)));
  } else {
    return std::tuple(item_value(std::forward<First>(first)),
                      item_value(std::forward<Second>(second)),
                      item_value(std::forward<More>(more))...);
  }
}

/// The first stage of a loop. A stage is called with an offset, a position and a sink, and gives
/// the sink the items for that element, or nothing.
template <class Elements>
struct Source {
  void operator()(std::size_t offset, std::size_t /*position*/, auto&& sink) const {
    sink(elements.begin()[static_cast<std::ptrdiff_t>(offset)]);
  }

  Elements elements;
};

/// What is known of a loop when it is compiled.
struct IterTraits {
  bool distributed;
  bool positional;  ///< No filter has hidden which position an item has.
};

}  // namespace detail

/// A loop over an array, from `dist_iter()` or `local_iter()`. Adaptors describe it, and a consumer
/// runs it as one fused loop on all of this PE's workers, and returns when it is done.
///
/// Callables may capture, and are called concurrently. Each gets the items so far as its arguments:
/// at first what `local_data()` yields. A lock array is locked for writing throughout.
///
/// The consumers of a distributed loop are collective. They return when every member's part is
/// done, and give each the result for the whole array; they do not wait for messages that a
/// callable sent. If a callable throws on one member, all throw.
template <detail::IterTraits Traits, class Stage, class... Items>
class [[nodiscard]] Iter {
  using Value = decltype(detail::item_value(std::declval<Items>()...));
  static constexpr detail::IterTraits filtered{Traits.distributed, false};

  template <detail::IterTraits, class, class...>
  friend class Iter;

 public:
  Iter(detail::Loop loop, Stage stage) : loop_(std::move(loop)), stage_(std::move(stage)) {}

  /// Replaces the items by what `f` gives.
  template <std::invocable<Items...> F>
  auto map(F f) const {
    return next<Traits, std::invoke_result_t<const F&, Items...>>(
        loop_, [stage = stage_, f](std::size_t offset, std::size_t position, auto&& sink) {
          stage(offset, position,
                [&](Items... items) { sink(std::invoke(f, std::forward<Items>(items)...)); });
        });
  }

  /// Keeps the items for which `f` is true.
  template <std::predicate<Items&...> F>
  auto filter(F f) const {
    return next<filtered, Items...>(
        loop_, [stage = stage_, f](std::size_t offset, std::size_t position, auto&& sink) {
          stage(offset, position, [&](Items... items) {
            if (std::invoke(f, items...)) sink(std::forward<Items>(items)...);
          });
        });
  }

  /// Keeps the values of the optionals that `f` gives.
  template <std::invocable<Items...> F>
  auto filter_map(F f) const {
    using Kept = typename std::invoke_result_t<const F&, Items...>::value_type;
    return next<filtered, Kept>(
        loop_, [stage = stage_, f](std::size_t offset, std::size_t position, auto&& sink) {
          stage(offset, position, [&](Items... items) {
            if (auto kept = std::invoke(f, std::forward<Items>(items)...)) sink(std::move(*kept));
          });
        });
  }

  /// @name Adaptors by position
  /// These need positions, and so cannot follow a filter. Positions count from 0 at that point of
  /// the chain: over the whole array in a distributed loop, and over this PE's elements in a local
  /// one.
  /// @{
  /// Puts the position before the items.
  auto enumerate() const
    requires(Traits.positional)
  {
    return next<Traits, std::size_t, Items...>(
        loop_, [stage = stage_, so_far = loop_.selection](std::size_t offset, std::size_t position,
                                                          auto&& sink) {
          const std::size_t index =
              so_far.step == 1 ? position - so_far.first : (position - so_far.first) / so_far.step;
          stage(offset, position,
                [&](Items... items) { sink(std::size_t{index}, std::forward<Items>(items)...); });
        });
  }

  Iter skip(std::size_t count) const
    requires(Traits.positional)
  {
    return with(&detail::Loop::skip, count);
  }
  Iter take(std::size_t count) const
    requires(Traits.positional)
  {
    return with(&detail::Loop::take, count);
  }
  /// Keeps the first and every `step`th after it. Throws Error for 0.
  Iter step_by(std::size_t step) const
    requires(Traits.positional)
  {
    return with(&detail::Loop::step_by, step);
  }

  /// Puts the other loop's items after these. Throws Error unless both have the same size and
  /// distribution, and have skipped and stepped alike.
  template <class OtherStage, class... Others>
    requires(Traits.positional)
  auto zip(const Iter<Traits, OtherStage, Others...>& other) const {
    detail::Loop both = loop_;
    both.zip(other.loop_);
    return next<Traits, Items..., Others...>(
        std::move(both), [stage = stage_, second = other.stage_](
                             std::size_t offset, std::size_t position, auto&& sink) {
          stage(offset, position, [&](Items... items) {
            second(offset, position, [&](Others... others) {
              sink(std::forward<Items>(items)..., std::forward<Others>(others)...);
            });
          });
        });
  }

  /// For a local loop with no adaptor but `skip` and `take`: ranges of `length` elements in a row,
  /// of which the last may be shorter.
  auto chunks(std::size_t length) const
    requires(!Traits.distributed && detail::is_instance<Stage, detail::Source>)
  {
    detail::Loop chunked = loop_;
    const detail::View covered = chunked.chunk(length);
    const auto chunk = [elements = stage_.elements, covered, length](std::size_t number) {
      const auto first =
          elements.begin() + static_cast<std::ptrdiff_t>(covered.begin + number * length);
      return std::views::counted(
          first, static_cast<std::ptrdiff_t>(std::min(length, covered.size - number * length)));
    };
    return next<Traits, decltype(chunk(0))>(
        std::move(chunked), [chunk](std::size_t offset, std::size_t /*position*/, auto&& sink) {
          sink(chunk(offset));
        });
  }
  /// @}

  /// How the elements are divided among this PE's workers.
  Iter with_schedule(Schedule schedule) const {
    Iter changed = *this;
    changed.loop_.schedule = schedule;
    return changed;
  }

  /// Calls `f` with the items of each element.
  template <std::invocable<Items...> F>
  void for_each(F&& f) const {
    loop_.run([&](const detail::LoopPiece& piece) {
      piece.for_each_stretch([&](const detail::Stretch& stretch) {
        feed(stretch, [&f](std::size_t /*position*/, Items... items) {
          std::invoke(f, std::forward<Items>(items)...);
        });
      });
    });
  }

  /// @cond
  template <class F>
    requires(!std::invocable<F, Items...> && (detail::is_instance<Items, AtomicElement> || ...))
  void for_each(F&& /*f*/) const {
    static_assert(std::invocable<F, Items...>,
                  "lamellar: a loop over an AtomicArray gives each element as an AtomicElement, so "
                  "take it as `auto element` and call its `store` or `add`");
  }
  /// @endcond

  /// Integers of up to 64 bits are summed in 64.
  [[nodiscard]] auto sum() const
    requires std::invocable<op::Add, detail::SumOf<Value>, detail::SumOf<Value>>
  {
    using Sum = detail::SumOf<Value>;
    return total(Sum{}, [](Items... items) {
      return static_cast<Sum>(detail::item_value(std::forward<Items>(items)...));
    });
  }

  [[nodiscard]] std::size_t count() const {
    return total(std::size_t{0}, [](Items... /*items*/) { return std::size_t{1}; });
  }

  /// Nothing if there are no items. `f` must be associative, and over a cyclic or block-cyclic
  /// distribution commutative too.
  template <detail::Folds<Value> F>
  [[nodiscard]] std::optional<Value> reduce(F f) const {
    using Partial = std::optional<Value>;
    const auto join = [&f](Partial lower, Partial higher) -> Partial {
      if (!lower || !higher) return lower ? std::move(lower) : std::move(higher);
      return static_cast<Value>(std::invoke(f, std::move(*lower), std::move(*higher)));
    };
    return over_team(accumulate(
                         Partial(), join,
                         [&](Partial& so_far, std::size_t /*position*/, Items... items) {
                           so_far = join(std::move(so_far),
                                         detail::item_value(std::forward<Items>(items)...));
                         },
                         block_for<Value>),
                     join);
  }

  /// The items in order, as a `std::vector`, on every member if the loop is distributed.
  template <class Vector>
    requires detail::is_instance<Vector, std::vector>
  [[nodiscard]] Vector collect() const {
    auto cells = in_order<typename Vector::value_type>();
    if constexpr (Traits.distributed) cells = team().all_gatherv(cells);
    if constexpr (std::same_as<decltype(cells), Vector>) {
      return cells;
    } else {
      return Vector(std::make_move_iterator(cells.begin()), std::make_move_iterator(cells.end()));
    }
  }

  /// The items of a distributed loop in order, as a new array on the same team.
  template <class Array>
    requires(Traits.distributed && std::derived_from<Array, detail::Handle>)
  [[nodiscard]] Array collect(Distribution distribution = Distribution::block) const {
    using T = typename Array::value_type;
    const auto cells = in_order<T>();
    static_assert(sizeof(cells.front()) == sizeof(T));
    return Array::from_local(
        team(), std::span(reinterpret_cast<const T*>(cells.data()), cells.size()), distribution);
  }
  template <template <class> class Array>
    requires(Traits.distributed)
  [[nodiscard]] Array<Value> collect(Distribution distribution = Distribution::block) const {
    return collect<Array<Value>>(distribution);
  }

 private:
  static constexpr std::size_t one_block = std::numeric_limits<std::size_t>::max();

  /// How many values are combined one after another. Only integers are known not to round.
  template <class T>
  static constexpr std::size_t block_for = std::integral<T> ? one_block : 256;

  template <detail::IterTraits NextTraits, class... NextItems, class NextStage>
  static Iter<NextTraits, NextStage, NextItems...> next(detail::Loop loop, NextStage stage) {
    return {std::move(loop), std::move(stage)};
  }

  Iter with(void (detail::Loop::*change)(std::size_t), std::size_t amount) const {
    Iter changed = *this;
    (changed.loop_.*change)(amount);
    return changed;
  }

  [[nodiscard]] Team team() const { return Team(loop_.part().team_state()); }

  /// Calls `sink(position, items...)` for the elements of a stretch.
  template <class Sink>
  [[gnu::always_inline]] void feed(detail::Stretch stretch, Sink sink) const {
    const auto loop = [&](const Stage& stage, auto offset_step) __attribute__((always_inline)) {
      for (std::size_t i = 0; i < stretch.count; ++i) {
        const std::size_t position = stretch.index + i * stretch.index_step;
        stage(stretch.offset + i * offset_step, position,
              [&](Items... items) { sink(position, std::forward<Items>(items)...); });
      }
    };
    if (stretch.offset_step != 1) return loop(stage_, stretch.offset_step);
    // A copy that nothing else can reach stays in registers, and lets the loop be vectorised.
    using Own =
        std::conditional_t<std::is_trivially_copy_constructible_v<Stage> && sizeof(Stage) <= 256,
                           const Stage, const Stage&>;
    Own own = stage_;
    loop(own, std::integral_constant<std::size_t, 1>());
  }

  /// This PE's result. `add(partial, position, items...)` builds a partial result from up to
  /// `block` elements in a row, and `join` combines those in order and pairwise.
  template <class Partial, class Join, class Add>
  Partial accumulate(const Partial& none, Join join, Add add, std::size_t block) const {
    detail::ThreadMutex mutex;
    std::vector<std::pair<std::size_t, Partial>> pieces;
    const auto fold_piece = [&](const detail::LoopPiece& piece) {
      detail::Pairwise<Partial, Join> blocks(join);
      Partial partial = none;
      std::size_t room = block;
      piece.for_each_stretch([&](detail::Stretch rest) {
        while (rest.count != 0) {
          if (room == 0) {
            blocks.add(std::exchange(partial, Partial(none)));
            room = block;
          }
          const detail::Stretch first = rest.take_front(room);
          room -= first.count;
          Partial own = std::move(partial);
          feed(first, [&](std::size_t position, Items... items) {
            add(own, position, std::forward<Items>(items)...);
          });
          partial = std::move(own);
        }
      });
      partial = blocks.finish(std::move(partial));
      const detail::ScopedLock lock(mutex);
      pieces.emplace_back(piece.first, std::move(partial));
    };
    Partial whole = none;
    loop_.run(fold_piece, [&] {
      std::ranges::sort(pieces, {}, [](const auto& piece) { return piece.first; });
      detail::Pairwise<Partial, Join> all(join);
      for (auto& piece : pieces) all.add(std::move(piece.second));
      whole = all.finish(none);
    });
    return whole;
  }

  template <class Partial, class Join>
  Partial over_team(Partial own, Join join) const {
    if constexpr (Traits.distributed) {
      // In a tuple, a vector is one operand.
      const auto join_whole = [&join](std::tuple<Partial> lower, std::tuple<Partial> higher) {
        return std::tuple<Partial>(
            join(std::get<0>(std::move(lower)), std::get<0>(std::move(higher))));
      };
      return std::get<0>(all_reduce_now(loop_.part().team_state(),
                                        std::tuple<Partial>(std::move(own)), join_whole,
                                        detail::Call::dist_iter));
    } else {
      return own;
    }
  }

  template <class Sum, class Term>
  Sum total(Sum zero, Term term) const {
    return over_team(accumulate(
                         zero, op::add,
                         [term](Sum& so_far, std::size_t /*position*/, Items... items) {
                           so_far = op::add(so_far, term(std::forward<Items>(items)...));
                         },
                         block_for<Sum>),
                     op::add);
  }

  /// A vector of bools would be packed.
  template <class T>
  using CellsOf = std::vector<std::conditional_t<std::same_as<T, bool>, unsigned char, T>>;

  /// A run of the items, such that the members' runs in rank order are all of them in order.
  template <class T>
  CellsOf<T> in_order() const {
    const auto item = [](Items... items) {
      if constexpr (std::is_arithmetic_v<T> && std::is_arithmetic_v<Value>) {
        return T(detail::convert<T>(detail::item_value(std::forward<Items>(items)...)));
      } else {
        return static_cast<T>(detail::item_value(std::forward<Items>(items)...));
      }
    };
    const auto append = [](auto lower, auto higher) {
      if (lower.empty()) return higher;
      lower.insert(lower.end(), std::make_move_iterator(higher.begin()),
                   std::make_move_iterator(higher.end()));
      return lower;
    };
    using Cells = CellsOf<T>;
    if constexpr (Traits.distributed) {
      if (!loop_.part().layout.is_in_rank_order()) {
        using Placed = std::vector<std::pair<std::size_t, T>>;
        return sorted_over_team(accumulate(
            Placed(), append,
            [&](Placed& placed, std::size_t position, Items... items) {
              placed.emplace_back(position, item(std::forward<Items>(items)...));
            },
            one_block));
      }
    }
    return accumulate(
        Cells(), append,
        [&](Cells& cells, std::size_t /*position*/, Items... items) {
          cells.emplace_back(item(std::forward<Items>(items)...));
        },
        one_block);
  }

  /// Deals items out by position, an equal span of positions to each member.
  template <class T>
  CellsOf<T> sorted_over_team(std::vector<std::pair<std::size_t, T>> own) const {
    const Team members = team();
    std::vector<decltype(own)> dealt(members.num_pes());
    const std::size_t span = loop_.view.size / dealt.size() + 1;
    for (auto& placed : std::exchange(own, {}))
      dealt[placed.first / span].push_back(std::move(placed));
    for (auto& part : members.all_to_all(std::exchange(dealt, {})))
      std::ranges::move(part, std::back_inserter(own));
    std::ranges::sort(own, {}, [](const auto& placed) { return placed.first; });
    CellsOf<T> cells;
    cells.reserve(own.size());
    for (auto& placed : own) cells.emplace_back(std::move(placed.second));
    return cells;
  }

  detail::Loop loop_;
  Stage stage_;
};

namespace detail {
template <bool Distributed, class Elements>
auto iterate(const Handle& array, View view, Elements elements) {
  return Iter<IterTraits{Distributed, true}, Source<Elements>,
              std::ranges::range_reference_t<Elements>>(Loop(array, view, Distributed), {elements});
}
}  // namespace detail

}  // namespace lamellar
