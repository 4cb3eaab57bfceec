#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/on_all.hpp>
#include <lamellar/detail/containers/array_part.hpp>
#include <lamellar/detail/containers/ordering.hpp>
#include <lamellar/detail/containers/workers.hpp>
#include <lamellar/team.hpp>
#include <lamellar/values_and_counts.hpp>

// The collectives that take an array as one sequence. Each first quiesces its team.
namespace lamellar::detail {

/// Calls `work` with this member's share of the sequence, where the shares are in rank order and as
/// long as the members' own. It may call collectives, and must throw on all members or on none.
LAMELLAR_EXPORT void in_index_order(const Handle& array, View view, Call call, Access access,
                                    FunctionRef<void(std::span<std::byte>)> work);

/// Collective. Sorts the sequence of the members' records, of which each keeps as many as it gave.
/// If it throws, it does so on all, and the records are in some other order.
LAMELLAR_EXPORT void sort_records(TeamState& team, Call call, std::span<std::byte> own,
                                  const Ordering& ordering);

template <class T, class F>
void sort_array(const Handle& array, View view, F key) {
  in_index_order(array, view, Call::sort, Access::write, [&](std::span<std::byte> own) {
    sort_records(part_of<ArrayPart>(array).team_state(), Call::sort, own,
                 OrderingBy<T, F>(std::move(key)));
  });
}

/// This member's share of the sorted records that `make(element, index)` gives.
template <class T, class Record, class Make, class F>
Pages sorted_records(const Handle& array, View view, Call call, Make make, F key) {
  TeamState& team = part_of<ArrayPart>(array).team_state();
  Pages records;
  in_index_order(array, view, call, Access::read, [&](std::span<std::byte> own) {
    const std::span elements = elements_in<const T>(own);
    std::size_t index = Team(team).exclusive_scan(elements.size(), op::sum, 0);
    run_on_all(team, {.call = call}, [&] {
      records = Pages(elements.size(), sizeof(Record));
      Record* out = records.as<Record>().data();
      for (const T& element : elements) *out++ = make(element, index++);
    });
  });
  sort_records(team, call, records.as<>(), OrderingBy<Record, F>(key));
  return records;
}

/// This member's share of the indices.
template <class T>
std::vector<std::size_t> argsort_array(const Handle& array, View view) {
  struct Indexed {
    T value;
    std::size_t index;
  };
  const Pages sorted = sorted_records<T, Indexed>(
      array, view, Call::argsort,
      [](const T& value, std::size_t index) { return Indexed{value, index}; },
      [](const Indexed& record) -> const T& { return record.value; });
  const std::span records = sorted.as<const Indexed>();
  std::vector<std::size_t> indices(records.size());
  std::ranges::transform(records, indices.begin(), &Indexed::index);
  return indices;
}

/// Collective. Of sorted records, moves those that this member is the first to hold to the front of
/// `own`, and gives how often each occurs in the team.
LAMELLAR_EXPORT std::vector<std::size_t> count_equal_records(TeamState& team,
                                                             std::span<std::byte> own,
                                                             const Ordering& ordering);

/// This member's share. The values are the first of the pages.
template <class T>
ValuesAndCounts<Pages, std::vector<std::size_t>> unique_counts_of(const Handle& array, View view) {
  Pages values = sorted_records<T, T>(
      array, view, Call::unique_counts, [](const T& value, std::size_t /*index*/) { return value; },
      OwnKey());
  auto counts = count_equal_records(part_of<ArrayPart>(array).team_state(), values.as<>(),
                                    OrderingBy<T, OwnKey>({}));
  return {std::move(values), std::move(counts)};
}

/// An exclusive scan if there is an `init`. The chunks are of one length, so that a floating-point
/// result does not depend on the number of workers.
template <class T, class Op>
class ArrayScan {
  using Sum = std::optional<T>;

 public:
  ArrayScan(const Handle& array, Op op, Sum init)
      : array_(array),
        team_(part_of<ArrayPart>(array).team_state()),
        op_(std::move(op)),
        init_(init) {}

  void run(View view) {
    in_index_order(array_, view, call(), Access::write, [this](std::span<std::byte> bytes) {
      const std::span own = elements_in<T>(bytes);
      std::vector<Sum> sums((own.size() + chunk_length - 1) / chunk_length);
      Sum total;
      run_on_all(team_, {.call = call()}, [&] {
        for_each_chunk(own, [&](std::size_t i, std::span<T> chunk) { sums[i] = sum_of(chunk); });
        for (Sum& sum : sums) sum = std::exchange(total, join(total, sum));
      });
      const Sum before = Team(team_).exclusive_scan(
          total, [this](const Sum& one, const Sum& other) { return join(one, other); }, init_);
      run_on_all(team_, {.call = call()}, [&] {
        for_each_chunk(
            own, [&](std::size_t i, std::span<T> chunk) { scan(chunk, join(before, sums[i])); });
      });
    });
  }

 private:
  static constexpr std::size_t chunk_length = std::size_t{64} << 10;

  [[nodiscard]] Call call() const {
    return init_ ? Call::array_exclusive_scan : Call::array_inclusive_scan;
  }

  template <class F>
  void for_each_chunk(std::span<T> own, F f) const {
    on_workers(team_, (own.size() + chunk_length - 1) / chunk_length, [&](std::size_t i) {
      const NoRuntimeCalls scope("a scan's operation");
      f(i, own.subspan(i * chunk_length, std::min(chunk_length, own.size() - i * chunk_length)));
    });
  }

  T combine(const T& one, const T& other) {
    return static_cast<T>(std::invoke(op_, T(one), T(other)));
  }

  Sum join(Sum one, Sum other) {
    if (one && other) return combine(*one, *other);
    return one ? one : other;
  }

  T sum_of(std::span<T> chunk) {
    T sum = chunk.front();
    for (const T& element : chunk.subspan(1)) sum = combine(sum, element);
    return sum;
  }

  void scan(std::span<T> chunk, const Sum& before) {
    T sum = before ? *before : chunk.front();
    if (init_) {
      for (T& element : chunk) element = std::exchange(sum, combine(sum, element));
    } else {
      for (T& element : chunk.subspan(before ? 0 : 1)) element = sum = combine(sum, element);
    }
  }

  const Handle& array_;
  TeamState& team_;
  Op op_;
  const Sum init_;
};

}  // namespace lamellar::detail
