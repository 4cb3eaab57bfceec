#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <vector>

#include <lamellar/detail/containers/array_kernels.hpp>
#include <lamellar/detail/containers/element_posts.hpp>
#include <lamellar/detail/containers/element_requests.hpp>
#include <lamellar/detail/containers/guarded_visit.hpp>
#include <lamellar/detail/support/convert.hpp>
#include <lamellar/team.hpp>

namespace lamellar::detail {

/// Many values for a batch; whatever converts to `T` is one.
template <class R, class T>
concept ValuesFor =
    !std::convertible_to<const R&, T> && std::ranges::random_access_range<const R> &&
    std::ranges::sized_range<const R> && std::convertible_to<std::ranges::range_value_t<R>, T>;

template <class V, class T>
concept OneOrMany = std::convertible_to<const V&, T> || ValuesFor<V, T>;

template <class Op, class T, ArrayKind Kind>
concept Updates =
    Kind != ArrayKind::read_only && UpdateOp<Op> && std::is_invocable_r_v<T, Op, T, T>;

/// The shape of an Array, and its operations on elements.
template <ArrayElement T, ArrayKind Kind>
class ArrayElements : public Handle {
  using Value = Given<T>;
  using List = std::initializer_list<T>;

  static constexpr bool writable = Kind != ArrayKind::read_only;
  using Visited = std::conditional_t<writable, T, const T>;
  template <class F, class... Args>
  using VisitOf =
      std::conditional_t<has_guards(Kind), GuardedVisit<ElementVisit<Visited, F, Args...>>,
                         ElementVisit<Visited, F, Args...>>;

 public:
  using value_type = T;

  /// An empty handle, to be assigned to. Using it throws Error.
  ArrayElements() = default;
  ArrayElements(Lent lent, View view) noexcept : Handle(lent), view_(view) {}
  ArrayElements(std::same_as<Handle> auto&& made, View view) noexcept
      : Handle(std::forward<Handle>(made)), view_(view) {}

  [[nodiscard]] std::size_t size() const { return ref().view.size; }
  [[nodiscard]] std::size_t local_size() const { return ref().own().size; }
  [[nodiscard]] Team team() const { return Team(part().team_state()); }

  /// The rank of the member that holds an element.
  [[nodiscard]] Pe owner(std::size_t index) const { return locate(index).owner; }
  /// Where an element is in its owner's local data.
  [[nodiscard]] std::size_t local_offset(std::size_t index) const {
    const auto [rank, offset] = locate(index);
    return offset - part().layout.offset_from(rank, view_.begin);
  }
  /// The index of an element of this PE's local data.
  [[nodiscard]] std::size_t global_index(std::size_t local_offset) const {
    const View own = ref().own();
    if (local_offset >= own.size) throw_bad_offset(local_offset, own.size);
    return part().layout.index_of({part().team_state().my_rank, own.begin + local_offset}) -
           view_.begin;
  }

  Future<T> load(std::size_t index) const { return one<Load<T>>(index, {}); }
  Future<std::vector<T>> batch_load(Indices indices) const {
    return fetch<Load<T>, false>(indices, nullptr);
  }

  /// Loads into a range of the same length, which must live until the future is ready.
  template <TargetFor<T> R>
  Future<void> batch_load_into(Indices indices, R&& target) const {
    indices.match(std::ranges::size(target));
    const auto bytes = std::as_writable_bytes(span_of(target));
    return fill_borrowed(
        bytes, Aliased{part().overlaps(bytes) || overlap(bytes, indices.bytes())},
        [&](std::byte* memory) { return load_into(indices, reinterpret_cast<T*>(memory)); });
  }

  /// @name Updates
  /// Each operation has four calls, which exist where `T` has the operator:
  ///
  ///     Future<void>           add(index, value)       batch_add(indices, values)
  ///     Future<T or vector<T>> fetch_add(index, value) batch_fetch_add(indices, values)
  ///
  /// The fetching ones give what the elements held before.
  /// @{
// NOLINTBEGIN(bugprone-macro-parentheses): Op is a type
#define LAMELLAR_NAMED_UPDATE(name, fetch_name, Op)                                   \
  Future<void> name(std::size_t index, const Value& value) const                      \
    requires Updates<Op, T, Kind>                                                     \
  {                                                                                   \
    check_operand<Op>(value.value);                                                   \
    return one<Update<T, Op>, false>(index, value.value);                             \
  }                                                                                   \
  Future<T> fetch_name(std::size_t index, const Value& value) const                   \
    requires Updates<Op, T, Kind>                                                     \
  {                                                                                   \
    check_operand<Op>(value.value);                                                   \
    return one<Update<T, Op>>(index, value.value);                                    \
  }                                                                                   \
  template <OneOrMany<T> V = List>                                                    \
    requires Updates<Op, T, Kind>                                                     \
  Future<void> batch_##name(Indices indices, const V& values) const {                 \
    return update<Op, false>(indices, values);                                        \
  }                                                                                   \
  template <OneOrMany<T> V = List>                                                    \
    requires Updates<Op, T, Kind>                                                     \
  Future<std::vector<T>> batch_##fetch_name(Indices indices, const V& values) const { \
    return update<Op, true>(indices, values);                                         \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define LAMELLAR_UPDATE(name, Op) LAMELLAR_NAMED_UPDATE(name, fetch_##name, Op)
  LAMELLAR_NAMED_UPDATE(store, swap, op::Store)
  LAMELLAR_UPDATE(add, op::Add)
  LAMELLAR_UPDATE(sub, op::Sub)
  LAMELLAR_UPDATE(mul, op::Mul)
  LAMELLAR_UPDATE(div, op::Div)
  LAMELLAR_UPDATE(rem, op::Rem)
  LAMELLAR_UPDATE(bit_and, op::BitAnd)
  LAMELLAR_UPDATE(bit_or, op::BitOr)
  LAMELLAR_UPDATE(bit_xor, op::BitXor)
  LAMELLAR_UPDATE(shl, op::Shl)
  LAMELLAR_UPDATE(shr, op::Shr)
  LAMELLAR_UPDATE(min, op::Min)
  LAMELLAR_UPDATE(max, op::Max)
#undef LAMELLAR_UPDATE
#undef LAMELLAR_NAMED_UPDATE
  /// @}

  /// An update with no future, named by its tag in `lamellar::op`: the fastest way to make many
  /// one at a time.
  template <class Op>
    requires Updates<Op, T, Kind>
  [[gnu::always_inline]] void post(Op /*op*/, std::size_t index, const Value& value) const {
    if constexpr (Kind == ArrayKind::global_lock) {
      update<Op, false>(signed_index(index), value.value).detach();
    } else {
      check_operand<Op>(value.value);
      const std::size_t in_whole = whole_index(index);
      if constexpr (Kind == ArrayKind::local_lock) {
        // Relaxed is enough: a task sees its own guards, and a pause may take effect late.
        if (part().lock_conditions.load(std::memory_order_relaxed) != 0) [[unlikely]] {
          prepare_guarded_post(part(), owner(index));
        }
      }
      PostKernel<T, Op>::post(part(), in_whole, value.value);
    }
  }

  /// Runs `f(element, args...)` on the owner, under the rules of a HashMap's visitor, and
  /// atomically with the other operations on that element. `f` takes `T&`, or in a ReadOnlyArray
  /// `const T&`. The future gives its result.
  template <Callable F, class... Args>
  auto visit(std::size_t index, F f, Args&&... args) const {
    const auto [rank, offset] = locate(index);
    return VisitOf<F, Args...>::request(part(), rank, offset, f, std::forward<Args>(args)...);
  }

  /// The same with no future. If `f` throws, the job ends.
  template <Callable F, class... Args>
  [[gnu::always_inline]] void post_visit(std::size_t index, F f, Args&&... args) const {
    if constexpr (has_guards(Kind)) {
      const auto [rank, offset] = locate(index);
      VisitOf<F, Args...>::post(part(), rank, offset, f, std::forward<Args>(args)...);
    } else {
      ElementVisits<VisitOf<F, Args...>>::post(part(), whole_index(index), f,
                                               std::forward<Args>(args)...);
    }
  }

  /// Stores `desired` if the element equals `expected`.
  Future<Exchanged<T>> compare_exchange(std::size_t index, const Value& expected,
                                        const Value& desired) const
    requires writable && std::equality_comparable<T>
  {
    return one<ExchangeIfEqual<T>>(index, {expected.value, desired.value});
  }
  template <OneOrMany<T> E = List, OneOrMany<T> V = List>
    requires writable && std::equality_comparable<T>
  Future<std::vector<Exchanged<T>>> batch_compare_exchange(Indices indices, const E& expected,
                                                           const V& desired) const {
    return exchange<ExchangeIfEqual<T>>(indices, expected, desired);
  }

  /// Stores `desired` if the element is at most `epsilon` from `expected`.
  Future<Exchanged<T>> compare_exchange_epsilon(std::size_t index, const Value& expected,
                                                const Value& desired, const Value& epsilon) const
    requires writable && HasDistance<T>
  {
    return one<ExchangeIfNear<T>>(index, {expected.value, desired.value, epsilon.value});
  }
  template <OneOrMany<T> E = List, OneOrMany<T> V = List>
    requires writable && HasDistance<T>
  Future<std::vector<Exchanged<T>>> batch_compare_exchange_epsilon(Indices indices,
                                                                   const E& expected,
                                                                   const V& desired,
                                                                   const Value& epsilon) const {
    return exchange<ExchangeIfNear<T>>(indices, expected, desired, epsilon.value);
  }

  /// @cond
  // Not public.
  friend View view_of(const ArrayElements& array) noexcept { return array.view_; }

 protected:
  [[nodiscard]] ArrayPart& part() const { return part_of<ArrayPart>(*this); }
  [[nodiscard]] ArrayRef ref() const { return {part(), view_}; }

  Future<void> load_into(Indices indices, T* target) const {
    return BatchKernel<T, Load<T>, false, true>::start(ref(), indices, nullptr, target);
  }

  template <class Op, bool Fetch, class V>
  auto update(Indices indices, const V& values) const {
    using Change = Update<T, Op>;
    if constexpr (!ValuesFor<V, T>) {
      const T operand = convert<T>(values);
      check_operand<Op>(operand);
      return start<Change, false, Fetch>(indices, &operand);
    } else if constexpr (RangeOf<V, T>) {
      indices.match(std::ranges::size(values));
      for (const T& operand : values) check_operand<Op>(operand);
      return start<Change, true, Fetch>(indices, std::ranges::data(values));
    } else {
      static_assert(sizeof(Value) == sizeof(T));
      const std::vector<Value> converted(std::ranges::begin(values), std::ranges::end(values));
      return update<Op, Fetch>(
          indices, std::span(reinterpret_cast<const T*>(converted.data()), converted.size()));
    }
  }

  View view_;

 private:
  /// A negative number that was converted is easier to recognise with its sign.
  static std::ptrdiff_t signed_index(std::size_t index) {
    return static_cast<std::ptrdiff_t>(index);
  }

  [[nodiscard, gnu::always_inline]] std::size_t whole_index(std::size_t index) const {
    if (index >= size()) [[unlikely]] {
      throw_bad_index(static_cast<long double>(signed_index(index)), size());
    }
    return view_.begin + index;
  }

  [[nodiscard, gnu::always_inline]] Location locate(std::size_t index) const {
    return part().layout.locate(whole_index(index));
  }

  template <class Change, bool Each, bool Fetch>
  auto start(Indices indices, const typename Change::Operand* operands) const {
    if constexpr (Fetch) {
      return fetch<Change, Each>(indices, operands);
    } else {
      return BatchKernel<T, Change, Each, false>::start(ref(), indices, operands, nullptr);
    }
  }

  template <class Change, bool Each, class Result = ResultOfChange<T, Change>>
  Future<std::vector<Result>> fetch(Indices indices,
                                    const typename Change::Operand* operands) const {
    return filled_vector<Result>(indices.count, [&](Result* results) {
      return BatchKernel<T, Change, Each, true>::start(ref(), indices, operands, results);
    });
  }

  template <class Change, bool Fetch = true>
  auto one(std::size_t index, const typename Change::Operand& operand) const {
    using Result = ResultOfChange<T, Change>;
    if constexpr (FitsElementRequest<T, Kind>) {
      return ElementRequest<T, Change, Fetch>::start(part(), locate(index), operand);
    } else if constexpr (Fetch) {
      return transform(
          fetch<Change, false>(signed_index(index), &operand),
          [](const std::vector<Result>& results) -> Result { return results.front(); });
    } else {
      return start<Change, false, false>(signed_index(index), &operand);
    }
  }

  template <class Change, class E, class V, class... More>
  auto exchange(Indices indices, const E& expected, const V& desired, const More&... more) const {
    const auto at = [&indices]<class Values>(const Values& values) {
      if constexpr (ValuesFor<Values, T>) {
        indices.match(std::ranges::size(values));

        return [first = std::ranges::begin(values)](std::size_t i) {
          return Value(first[static_cast<std::ptrdiff_t>(i)]).value;
        };
      } else {
        return [same = Value(values).value](std::size_t /*i*/) { return same; };
      }
    };
    const auto expected_at = at(expected);
    const auto desired_at = at(desired);
    if constexpr (ValuesFor<E, T>) {
      if (std::ranges::size(expected) != indices.count)
        throw_unequal_lengths(indices.count, std::ranges::size(expected));
    }
    constexpr bool each = ValuesFor<E, T> || ValuesFor<V, T>;
    std::vector<typename Change::Operand> operands;
    for (std::size_t i = 0; i < (each ? indices.count : 1); ++i)
      operands.push_back({expected_at(i), desired_at(i), more...});
    return fetch<Change, each>(indices, operands.data());
  }
  /// @endcond
};

}  // namespace lamellar::detail
