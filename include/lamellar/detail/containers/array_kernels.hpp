#pragma once

#include <concepts>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include <lamellar/detail/containers/array_operation.hpp>
#include <lamellar/detail/messaging/outbox.hpp>
#include <lamellar/exchanged.hpp>
#include <lamellar/op.hpp>

// What happens to an element on its owner. A change has an Operand, and an `apply` that gives its
// result.
namespace lamellar::detail {

template <class T>
struct Load {
  using Operand = Unit;
  static T apply(const T& element, Unit /*none*/) { return element; }
};

template <class T, class Op>
struct Update : RuntimeHandler {
  using Operand = T;
  static T apply(T& element, const T& operand) {
    return std::exchange(element, Op{}(element, operand));
  }
};

template <class T>
struct ExchangeIfEqual {
  struct Operand {
    T expected;
    T desired;
  };
  static Exchanged<T> apply(T& element, const Operand& given) {
    const bool matches = element == given.expected;
    return {matches, matches ? std::exchange(element, given.desired) : element};
  }
};

template <class T>
concept HasDistance = std::totally_ordered<T> && std::invocable<op::Sub, T, T>;

template <HasDistance T>
struct ExchangeIfNear {
  struct Operand {
    T expected;
    T desired;
    T epsilon;
  };
  static Exchanged<T> apply(T& element, const Operand& given) {
    const T distance = element < given.expected ? op::sub(given.expected, element)
                                                : op::sub(element, given.expected);
    // An integer's distance that wrapped round is negative, and was too large for the type.
    const bool matches = element == given.expected ||
                         (distance <= given.epsilon && !(distance < op::sub(distance, distance)));
    return {matches, matches ? std::exchange(element, given.desired) : element};
  }
};

/// Throws Error for an operand that the operation is not defined for.
template <class Op, class T>
void check_operand([[maybe_unused]] const T& operand) {
  if constexpr (WrappingInteger<T> && (std::same_as<Op, op::Div> || std::same_as<Op, op::Rem>)) {
    if (operand == T{}) throw_zero_divisor();
  }
}

template <class T, class Change>
using ResultOfChange =
    decltype(Change::apply(std::declval<T&>(), std::declval<typename Change::Operand>()));

/// The loop that applies a change to a bucket's elements.
template <class T, class Change, bool Each, bool Fetch, class Offset>
class BucketLoop {
  using Operand = typename Change::Operand;
  using Result = ResultOfChange<T, Change>;

 public:
  static void apply(const Work& work) {
    if constexpr (Each || Fetch) {
      if (work.origins != nullptr)
        return apply_at(work, [origins = work.origins](std::size_t i) { return origins[i]; });
    }
    apply_at(work, [](std::size_t i) { return i; });
  }

 private:
  template <class Origin>
  [[gnu::always_inline]] static void apply_at(const Work& work, Origin origin) {
    const auto operand = [&] {
      if constexpr (std::is_empty_v<Operand>) {
        return [](std::size_t) { return Operand{}; };
      } else if constexpr (Each) {
        return [all = work.operands](std::size_t at) {
          return load_bytes<Operand>(all + at * sizeof(Operand));
        };
      } else {
        return [one = load_bytes<Operand>(work.operands)](std::size_t) { return one; };
      }
    }();
    auto* const elements = reinterpret_cast<T*>(work.elements);
    work.offsets.template for_each<Offset>(
        [=, results = work.results](std::size_t i, std::size_t offset) {
          const std::size_t at = origin(i);
          const Result result = Change::apply(elements[offset], operand(at));
          const auto* const bytes = static_cast<const void*>(&result);
          if (Fetch) std::memcpy(results + at * sizeof result, bytes, sizeof result);
        },
        elements);
  }
};

template <class T, class Change, bool Each, bool Fetch>
constexpr Repeats repeats_of() {
  if (std::same_as<Change, Load<T>>) return Repeats::load;
  if (Each || Fetch || !WrappingInteger<T> || sizeof(T) > sizeof(std::uint64_t))
    return Repeats::apart;
  if (std::same_as<Change, Update<T, op::Add>>) return Repeats::add;
  return std::same_as<Change, Update<T, op::Sub>> ? Repeats::subtract : Repeats::apart;
}

/// It takes offsets of any width unless their type is given.
template <class T, class Change, bool Each, bool Fetch, class Offset = void>
inline constexpr Operation operation_of{
    BucketLoop<T, Change, Each, Fetch, Offset>::apply,
    std::same_as<typename Change::Operand, Unit> ? 0 : sizeof(typename Change::Operand),
    Fetch ? sizeof(ResultOfChange<T, Change>) : 0, Each, repeats_of<T, Change, Each, Fetch>()};

template <class T, class Change, bool Each, bool Fetch>
class BatchKernel : public RuntimeHandler {
 public:
  static Future<void> start(ArrayRef array, Indices indices,
                            const typename Change::Operand* operands,
                            ResultOfChange<T, Change>* results) {
    return start_batch(array, operation_of<T, Change, Each, Fetch>,
                       handler_for<&serve, RunKind::request, BatchKernel>, indices, operands,
                       results);
  }

 private:
  static void serve(Delivery& delivery) {
    serve_batches(delivery, operation_of<T, Change, Each, Fetch>);
  }
};

/// Reduces `T`s, as `Sum`s, with a function object that is trivially copyable.
template <class T, class Sum, class F>
class FoldKernel : public RuntimeHandler {
 public:
  static Future<std::optional<Sum>> start(ArrayRef array, const F& f) {
    return transform(start_fold(array, fold, handler(), std::as_bytes(std::span(&f, 1))),
                     [](const Partial& all) {
                       return all.empty() ? std::nullopt
                                          : std::optional(load_bytes<Sum>(all.data()));
                     });
  }

 private:
  static const Handler& handler() { return handler_for<&serve, RunKind::request, FoldKernel>; }
  static void serve(Delivery& delivery) { serve_folds(delivery, fold, handler()); }

  static Partial partial(const Sum& sum) {
    const auto bytes = std::as_bytes(std::span(&sum, 1));
    return {bytes.begin(), bytes.end()};
  }

  static Partial of_elements(const std::byte* function, const std::byte* elements,
                             std::size_t count) {
    F f = load_bytes<F>(function);
    const auto at = [=](std::size_t i) {
      return static_cast<Sum>(load_bytes<T>(elements + i * sizeof(T)));
    };
    Sum sum = at(0);
    for (std::size_t i = 1; i < count; ++i) sum = static_cast<Sum>(f(sum, at(i)));
    return partial(sum);
  }

  static void join(const std::byte* function, Partial& lower, const Partial& higher) {
    lower = partial(static_cast<Sum>(
        load_bytes<F>(function)(load_bytes<Sum>(lower.data()), load_bytes<Sum>(higher.data()))));
  }

  static constexpr Fold fold{of_elements, join};
};

}  // namespace lamellar::detail
