#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <numeric>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/batch_op.hpp>
#include <lamellar/detail/ranges.hpp>
#include <lamellar/distribution.hpp>
#include <lamellar/op.hpp>
#include <lamellar/team.hpp>

namespace lamellar::detail {

/// Many values for a batch; whatever converts to `T` is one.
template <class R, class T>
concept ValuesFor =
    !std::convertible_to<const R&, T> && std::ranges::contiguous_range<R> &&
    std::ranges::sized_range<R> && std::convertible_to<std::ranges::range_value_t<R>, T>;

template <class T>
using SumOf =
    std::conditional_t<std::integral<T>,
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>, T>;

/// What every kind of array has: its shape, and the operations that only read.
///
/// An array is a handle, like a Darc: copies and messages name the same elements, which live while
/// any PE holds one. A bad index or unequal lengths throw Error before anything is sent or changed.
template <ArrayElement T>
class ArrayBase : public Handle {
 public:
  using value_type = T;

  /// An empty handle, to be assigned to. Using it throws Error.
  ArrayBase() = default;
  explicit ArrayBase(Lent lent) noexcept : Handle(lent) {}

  /// Collective. The elements start as zeros. Throws OutOfMemory on every member if one lacks the
  /// memory, and CollectiveMismatch if they ask for different arrays.
  ArrayBase(const Team& team, std::size_t size, Distribution distribution = Distribution::block)
      : Handle(create_array(group_of(team), size, sizeof(T), distribution)) {}

  [[nodiscard]] std::size_t size() const { return part().layout.size(); }
  [[nodiscard]] std::size_t local_size() const { return part().local_size; }
  [[nodiscard]] Team team() const { return Team(part().group()); }

  /// The rank of the member that holds an element.
  [[nodiscard]] Pe owner(std::size_t index) const { return locate(index).owner; }
  /// Where an element is in its owner's `local_data()`.
  [[nodiscard]] std::size_t local_offset(std::size_t index) const { return locate(index).offset; }
  /// The index of an element of this PE's `local_data()`.
  [[nodiscard]] std::size_t global_index(std::size_t local_offset) const {
    if (local_offset >= local_size()) throw_bad_offset(local_offset, local_size());
    return part().layout.index_of({part().group().my_rank, local_offset});
  }

  /// One-sided. The elements at `indices`, a range of any integer type or a braced list, in order.
  Future<std::vector<T>> batch_load(Indices indices) const {
    // A vector of bools is packed, so those are loaded as bytes.
    if constexpr (std::same_as<T, bool>) {
      return load_all<std::vector<bool>, std::uint8_t>(indices);
    } else {
      return load_all<std::vector<T>, T>(indices);
    }
  }

  /// The same, into a range of the same length that must live until the future is ready.
  template <TargetFor<T> R>
  Future<void> batch_load_into(Indices indices, R&& target) const {
    require_length(indices, std::ranges::size(target));
    auto state = std::make_unique<BatchState<void>>();
    state->mark_borrowing();
    return Load<T>::start(part(), indices, nullptr, std::ranges::data(target), std::move(state));
  }

  /// One-sided. The sum of all elements, in 64 bits for integers.
  Future<SumOf<T>> sum() const
    requires std::invocable<op::Add, SumOf<T>, SumOf<T>>
  {
    return request_all<SumOf<T>, AddParts>(part().group(), LocalSum{}, *this);
  }

 protected:
  [[nodiscard]] ArrayPart& part() const { return part_of<ArrayPart>(*this); }

  template <class Op, class Value>
  Future<void> update(Indices indices, const Value& value) const {
    if constexpr (!ValuesFor<Value, T>) {
      const T operand = convert<T>(value);
      return start_update<Op, Operands::one>(indices, &operand);
    } else if constexpr (RangeOf<Value, T>) {
      require_length(indices, std::ranges::size(value));
      return start_update<Op, Operands::each>(indices, std::ranges::data(value));
    } else {
      std::vector<T> converted;
      converted.reserve(std::ranges::size(value));
      for (const auto& each : value) converted.push_back(convert<T>(each));
      return update<Op>(indices, converted);
    }
  }

 private:
  template <class Element>
  using Load = BatchOp<Element, NoChange, Operands::none, true>;

  struct AddParts {
    SumOf<T> operator()(const std::vector<SumOf<T>>& parts) const {
      return std::accumulate(parts.begin() + 1, parts.end(), parts.front(), op::add);
    }
  };

  struct LocalSum {
    SumOf<T> operator()(const ArrayBase& array) const {
      ArrayPart& part = array.part();
      SumOf<T> sum{};
      const std::lock_guard lock(part.lock);
      for (const T& element : part.elements<T>())
        sum = op::add(sum, static_cast<SumOf<T>>(element));
      return sum;
    }
  };

  static void require_length(Indices indices, std::size_t length) {
    if (length != indices.count) throw_unequal_lengths(indices.count, length);
  }

  [[nodiscard]] Location locate(std::size_t index) const {
    if (index >= size()) throw_bad_index(static_cast<std::ptrdiff_t>(index), size());
    return part().layout.locate(index);
  }

  template <class Op, Operands Given>
  Future<void> start_update(Indices indices, const T* operands) const {
    return BatchOp<T, Op, Given, false>::start(part(), indices, operands, nullptr,
                                               std::make_unique<BatchState<void>>());
  }

  template <class R, class Element>
  Future<R> load_all(Indices indices) const {
    auto state = std::make_unique<BatchState<R, std::vector<Element>>>();
    state->results.assign(indices.count,
                          load_bytes<Element>(std::array<std::byte, sizeof(T)>{}.data()));
    Element* const results = state->results.data();
    return Load<Element>::start(part(), indices, nullptr, results, std::move(state));
  }
};

}  // namespace lamellar::detail
