// The exchanges of flat ranges.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>
#include <ranges>
#include <span>
#include <vector>

#include <lamellar/detail/collectives/exchange.hpp>
#include <lamellar/detail/support/convert.hpp>

namespace lamellar::detail {

template <class T>
using Received = ValuesAndCounts<std::vector<T>, std::vector<std::size_t>>;

template <class C>
concept Counts = std::ranges::input_range<const C> && std::integral<std::ranges::range_value_t<C>>;

template <class F, class T>
concept OwnerOf = std::integral<std::remove_cvref_t<std::invoke_result_t<F&, const T&>>>;

/// Throws Error unless there is a count for each member, and they add up to the size.
LAMELLAR_EXPORT void check_counts(const TeamState& team, std::span<const std::size_t> counts,
                                  std::size_t size);
[[noreturn]] LAMELLAR_EXPORT void throw_bad_owner(const TeamState& team, Pe owner);

/// A stable order of some values by the ranks that they are for.
class OwnerOrder {
 public:
  /// Asks once for the owner of each.
  template <std::ranges::sized_range R, class F>
  OwnerOrder(const TeamState& team, const R& values, F&& owner_of) : counts_(team.size) {
    owners_.reserve(std::ranges::size(values));
    for (const auto& value : values) {
      const auto owner = static_cast<Pe>(std::invoke(owner_of, value));
      if (owner >= counts_.size()) throw_bad_owner(team, owner);
      owners_.push_back(static_cast<std::uint32_t>(owner));
      ++counts_[owner];
    }
  }

  [[nodiscard]] const std::vector<std::size_t>& counts() const noexcept { return counts_; }

  /// Calls `f(index, place)` for each value, and forgets their owners.
  template <class F>
  void deal(F f) {
    std::vector<std::size_t> next(counts_.size());
    std::exclusive_scan(counts_.begin(), counts_.end(), next.begin(), std::size_t{0});
    const std::vector<std::uint32_t> owners = std::move(owners_);
    for (std::size_t i = 0; i < owners.size(); ++i) f(i, next[owners[i]]++);
  }

 private:
  std::vector<std::size_t> counts_;
  std::vector<std::uint32_t> owners_;
};

template <std::ranges::random_access_range R, Counts C, class T = std::ranges::range_value_t<R>>
Future<Received<T>> start_all_to_allv(TeamState& team, const R& values, const C& counts,
                                      Waiting waiting) {
  const ExchangeOf<std::vector<T>, AsCounted> call{team, Call::all_to_allv, 0, waiting};
  std::vector<std::size_t> sizes;
  call.prepare([&] {
    for (const auto count : counts) sizes.push_back(convert<std::size_t>(count));
    check_counts(team, sizes, std::ranges::size(values));
  });
  return call.of_runs(std::ranges::begin(values), sizes);
}

/// Plain values are copied into the order of their owners, and that copy is lent to the exchange.
/// Any others are encoded from where they are.
template <class T, OwnerOf<T> F>
Future<std::vector<T>> start_exchange_by_owner(TeamState& team, std::span<const T> values,
                                               F& owner_of) {
  constexpr bool is_copied = PlainBlock<std::vector<T>>;
  using Item = std::conditional_t<is_copied, T, const T*>;
  const ExchangeOf<std::vector<T>, AsOne> call{team, Call::exchange, 0, Waiting::at_once, true};
  Pages ordered;
  const std::vector<std::size_t> counts = call.prepare([&] {
    OwnerOrder order(team, values, owner_of);
    ordered = Pages(values.size(), sizeof(Item));  // NOLINT(bugprone-sizeof-expression)
    order.deal([values, items = ordered.as<Item>().data()](std::size_t index, std::size_t place) {
      if constexpr (is_copied) {
        std::memcpy(static_cast<void*>(items + place), static_cast<const void*>(&values[index]),
                    sizeof(T));
      } else {
        items[place] = std::addressof(values[index]);
      }
    });
    return order.counts();
  });
  const std::span<const Item> items = ordered.as<Item>();
  if constexpr (is_copied) {
    Future<std::vector<T>> received = call.of_runs(items.data(), counts);
    return transform(std::move(received),
                     [lent = std::move(ordered)](std::vector<T> all) { return all; });
  } else {
    struct Pointee {
      const T& operator()(const T* value) const { return *value; }
    };
    const std::ranges::transform_view pointees(items, Pointee{});
    return call.of_runs(pointees.begin(), counts);
  }
}

}  // namespace lamellar::detail
