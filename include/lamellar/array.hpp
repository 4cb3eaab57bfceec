#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/array_elements.hpp>
#include <lamellar/array_local.hpp>
#include <lamellar/detail/containers/array_algorithms.hpp>
#include <lamellar/detail/containers/array_file.hpp>
#include <lamellar/distribution.hpp>
#include <lamellar/iterators.hpp>
#include <lamellar/onesided_range.hpp>
#include <lamellar/values_and_counts.hpp>

namespace lamellar {

/// Elements of any trivially copyable type, dealt to the members of a team. Use it by one of the
/// five names below, which differ in what keeps concurrent operations apart.
///
/// An array is a handle, like a Darc: copies, sub-arrays and messages name the same elements, which
/// live while any PE holds one. A default-constructed one is empty, and using it throws Error.
///
/// The operations on elements are one-sided, and may wait for credit. A ready future means that the
/// effect is visible to all. A `batch_` form takes indices with one value, indices with as many
/// values, or one index with many values. Indices are a contiguous range of any integer type, or a
/// braced list. Repeated indices all apply, in no set order, and results come in the order of the
/// input. A bad index, unequal lengths, a value that an integer `T` cannot hold or an integer
/// division by zero throw Error at the call, and nothing is applied.
template <class T, detail::ArrayKind Kind>
class Array;

/// @cond
template <class T, detail::ArrayKind Kind>
  requires(!detail::ArrayElement<T>)
class Array<T, Kind> {
  static_assert(detail::ArrayElement<T>,
                "lamellar: an array's elements must be trivially copyable and assignable, and "
                "aligned to at most 64 bytes; keep strings and containers in a HashMap or a Darc");

 public:
  // This keeps the sentence above the only error.
  explicit Array(const auto&... /*arguments*/) {}
};
/// @endcond

/// Nothing is atomic, and range transfers are plain puts and gets.
template <class T>
using UnsafeArray = Array<T, detail::ArrayKind::unsafe>;

/// Nothing can change it, and range transfers are plain gets.
template <class T>
using ReadOnlyArray = Array<T, detail::ArrayKind::read_only>;

/// Every operation is atomic for each element, whatever its type.
template <class T>
using AtomicArray = Array<T, detail::ArrayKind::atomic>;

/// Each PE's part has a readers-writer lock, which operations and guards take. A task that holds a
/// guard may start an operation only if both read; anything else throws Error.
template <class T>
using LocalLockArray = Array<T, detail::ArrayKind::local_lock>;

/// The same with one lock for the whole array, which an operation holds until all of it is done.
template <class T>
using GlobalLockArray = Array<T, detail::ArrayKind::global_lock>;

template <class T, detail::ArrayKind Kind>
class Array final : public detail::ArrayElements<T, Kind> {
  using Base = detail::ArrayElements<T, Kind>;
  using enum detail::ArrayKind;
  using Sum = detail::SumOf<T>;

  static constexpr bool writable = Kind != read_only;
  static constexpr bool is_one_sided = Kind == unsafe || Kind == read_only;
  static constexpr detail::ArrayType type{Kind, sizeof(T), detail::type_summary<T>};

 public:
  using Base::Base;
  using Base::bit_and, Base::bit_or, Base::bit_xor, Base::max, Base::min;

  /// Collective. The elements start as zeros. Throws OutOfMemory on every member if one lacks the
  /// memory, and CollectiveMismatch if they ask for different arrays.
  Array(const Team& team, std::size_t size, Distribution distribution = Distribution::block,
        detail::Where where = detail::Where::current())
      : Array([&] {
          const detail::WaitSite site(name_of(detail::Call::make_array), where);
          return whole(create_array(team_state_of(team), type, size, distribution));
        }()) {}

  /// Collective. Joins the members' ranges, of any lengths, in rank order.
  template <detail::RangeOf<T> R = std::initializer_list<T>>
  [[nodiscard]] static Array from_local(const Team& team, const R& values,
                                        Distribution distribution = Distribution::block) {
    return whole(create_array_from(team_state_of(team), type,
                                   std::as_bytes(detail::span_of(values)), distribution));
  }

  /// Collective. Reads a NumPy file of one dimension and this element type, each member its share.
  /// If it cannot, every member throws an Error that names the file and the cause.
  [[nodiscard]] static Array load_npy(const Team& team, const std::filesystem::path& path,
                                      Distribution distribution = Distribution::block) {
    return whole(load_array(team_state_of(team), path, detail::npy_type<T>, type, distribution));
  }

  /// Collective. Writes a NumPy file, each member its share. A file that was there is replaced only
  /// once the new one is whole and on disk. It fails as `load_npy` does.
  void save_npy(const std::filesystem::path& path) const {
    save_array(this->ref(), path, detail::npy_type<T>, [this](detail::View indices, void* memory) {
      get_into(indices.begin, std::span(static_cast<T*>(memory), indices.size)).get();
    });
  }

  /// Collective. Sets every element.
  void fill(const detail::Given<T>& value) const
    requires writable
  {
    fill_array(*this, this->view_, [&](detail::View offsets) {
      std::fill_n(reinterpret_cast<T*>(this->part().data) + offsets.begin, offsets.size,
                  value.value);
    });
  }

  /// The elements from `begin` up to `end`, numbered from 0. It shares the storage.
  [[nodiscard]] Array sub_array(std::size_t begin, std::size_t end) const {
    detail::check_within(begin, end - begin, this->size());
    return Array(detail::Handle(*this), {this->view_.begin + begin, end - begin});
  }

  /// This PE's elements: a span, const for a ReadOnlyArray, or for an AtomicArray a random-access
  /// range of AtomicElement. Valid while a handle to the array lives on this PE.
  [[nodiscard]] auto local_data() const
    requires(!has_guards(Kind))
  {
    return elements();
  }

  /// @name Guards
  /// These wait for the lock.
  /// @{
  ArrayGuard<const T> read_local_data(detail::Where where = detail::Where::current()) const
    requires(has_guards(Kind))
  {
    const detail::WaitSite site("read_local_data", where);
    return {*this, own(), detail::Access::read};
  }
  ArrayGuard<T> write_local_data(detail::Where where = detail::Where::current()) const
    requires(has_guards(Kind))
  {
    const detail::WaitSite site("write_local_data", where);
    return {*this, own(), detail::Access::write};
  }

  /// Collective. Every member may write its own elements, and nobody else gets the lock until all
  /// have let go.
  ArrayGuard<T> collective_write_local_data(detail::Where where = detail::Where::current()) const
    requires(Kind == global_lock)
  {
    const detail::WaitSite site("collective_write_local_data", where);
    return {*this, own(), detail::Access::collective_write};
  }
  /// @}

  /// One-sided. Stores values at the indices from `start`. It has read them when it returns.
  template <detail::RangeOf<T> R = std::initializer_list<T>>
    requires writable
  Future<void> put(std::size_t start, const R& values) const {
    const std::size_t count = std::ranges::size(values);
    if constexpr (is_one_sided) {
      return put_elements(this->part(), range(start, count), std::ranges::data(values));
    } else {
      return this->template update<op::Store, false>(detail::Indices::from(start, count),
                                                     detail::span_of(values));
    }
  }

  /// One-sided, for an UnsafeArray. In a block layout it puts with no copy in between. The range
  /// must live, unchanged, until the future is ready.
  template <detail::RangeOf<T> R>
    requires(Kind == detail::ArrayKind::unsafe)
  Future<void> put_from(std::size_t start, R&& values) const {
    if constexpr (!std::ranges::borrowed_range<R>) return put(start, values);
    return put_borrowed_elements(this->part(), range(start, std::ranges::size(values)),
                                 std::ranges::data(values));
  }

  /// One-sided. Adds values to the elements from `start`.
  template <detail::RangeOf<T> R = std::initializer_list<T>>
    requires detail::Updates<op::Add, T, Kind>
  Future<void> add_range(std::size_t start, const R& values) const {
    return this->template update<op::Add, false>(
        detail::Indices::from(start, std::ranges::size(values)), detail::span_of(values));
  }

  /// One-sided. `count` elements from `start`.
  Future<std::vector<T>> get(std::size_t start, std::size_t count) const {
    detail::check_within(start, count, this->size());
    return detail::filled_vector<T>(count,
                                    [&](T* first) { return get_range(start, count, first); });
  }

  /// The same into a range, which must live until the future is ready.
  template <detail::TargetFor<T> R>
  Future<void> get_into(std::size_t start, R&& target) const {
    const auto bytes = std::as_writable_bytes(detail::span_of(target));
    return fill_borrowed(
        bytes, detail::Aliased{this->part().overlaps(bytes)}, [&](std::byte* memory) {
          return get_range(start, std::ranges::size(target), reinterpret_cast<T*>(memory));
        });
  }

  Future<std::vector<T>> to_vector() const { return get(0, this->size()); }

  /// @name Reductions
  /// One-sided reductions. Integers of up to 64 bits are summed and multiplied in 64.
  /// @{
  Future<Sum> sum() const
    requires std::invocable<op::Add, Sum, Sum>
  {
    return fold_or<Sum>(op::add, detail::zeroed<Sum>());
  }
  Future<Sum> prod() const
    requires std::invocable<op::Mul, Sum, Sum> && std::constructible_from<Sum, int>
  {
    return fold_or<Sum>(op::mul, Sum(1));
  }
  Future<T> bit_or() const
    requires std::invocable<op::BitOr, T, T>
  {
    return fold_or<T>(op::bit_or, detail::zeroed<T>());
  }
  Future<T> bit_xor() const
    requires std::invocable<op::BitXor, T, T>
  {
    return fold_or<T>(op::bit_xor, detail::zeroed<T>());
  }
  Future<T> bit_and() const
    requires std::invocable<op::BitAnd, T, T>
  {
    return fold_or<T>(op::bit_and, detail::all_ones<T>());
  }
  /// @}

  /// @name Reductions that need an element
  /// One-sided. They give nothing for an empty array.
  /// @{
  Future<std::optional<T>> min() const
    requires std::invocable<op::Min, T, T>
  {
    return reduce(op::min);
  }
  Future<std::optional<T>> max() const
    requires std::invocable<op::Max, T, T>
  {
    return reduce(op::max);
  }

  /// `f` is a lambda without captures, a function or a trivially copyable function object, and does
  /// not call the runtime. It must be associative, and for a cyclic or block-cyclic distribution
  /// commutative too.
  template <detail::Callable F>
    requires detail::Folds<F, T>
  Future<std::optional<T>> reduce(F f) const {
    using Function = detail::TravellingOf<F>;
    static_assert(detail::check_travels<Function>() && std::is_trivially_copyable_v<Function>);
    return detail::FoldKernel<T, T, Function>::start(this->ref(), detail::travelling(f));
  }
  /// @}

  /// @name The array as a sequence
  /// Collective. Each first quiesces the team, and so throws Error in a task or handler, and
  /// nothing else may use the array until it returns. A `key` or an `op` may capture, runs on all
  /// workers at once and does not call the runtime. If it throws on one member, all throw.
  /// @{

  /// Ascending by index. NaNs go last.
  void sort() const
    requires(writable && detail::SortKey<T>)
  {
    sort_by(detail::OwnKey());
  }

  /// Stable. `key(element)` gives a number, or a tuple or an array of them; anything else that has
  /// `<` is slower.
  template <detail::KeyOf<T> F>
    requires writable
  void sort_by(F key) const {
    detail::sort_array<T>(*this, this->view_, std::move(key));
  }

  /// The indices in the order that a stable sort would give their elements.
  [[nodiscard]] ReadOnlyArray<std::size_t> argsort() const
    requires detail::SortKey<T>
  {
    return ReadOnlyArray<std::size_t>::from_local(this->team(),
                                                  detail::argsort_array<T>(*this, this->view_));
  }

  /// `{values, counts}`: the distinct elements, ascending, and how often each occurs. All NaNs
  /// count as one value.
  [[nodiscard]] ValuesAndCounts<ReadOnlyArray<T>, ReadOnlyArray<std::size_t>> unique_counts() const
    requires detail::SortKey<T>
  {
    const auto [values, counts] = detail::unique_counts_of<T>(*this, this->view_);
    return {
        ReadOnlyArray<T>::from_local(this->team(), values.template as<T>().first(counts.size())),
        ReadOnlyArray<std::size_t>::from_local(this->team(), counts)};
  }

  /// Replaces each element with the combination of those up to it. `op` is associative.
  template <detail::Folds<T> Op>
    requires writable
  void inclusive_scan(Op op) const {
    detail::ArrayScan<T, Op>(*this, std::move(op), std::nullopt).run(this->view_);
  }

  /// Replaces each element with the combination of `init` and those before it.
  template <detail::Folds<T> Op>
    requires writable
  void exclusive_scan(Op op, const detail::Given<T>& init) const {
    detail::ArrayScan<T, Op>(*this, std::move(op), init.value).run(this->view_);
  }
  /// @}

  /// A loop over all elements that every member runs on its own; see Iter.
  [[nodiscard]] auto dist_iter() const {
    return detail::iterate<true>(*this, this->view_, elements());
  }
  /// A loop over this PE's elements, which is not collective. On a GlobalLockArray it takes the
  /// team's lock, so the PEs' loops run in turn.
  [[nodiscard]] auto local_iter() const {
    return detail::iterate<false>(*this, this->view_, elements());
  }
  /// An input range of all the elements for this PE alone, which fetches them ahead in bulk.
  [[nodiscard]] OneSidedRange<Array> onesided_iter() const { return OneSidedRange<Array>(*this); }

  /// @name Conversions
  /// Collective. Each quiesces the team, gives the same storage as another kind, and leaves this
  /// handle empty. While any PE holds another handle, sub-array or guard, it throws Error on every
  /// member, naming that PE, and changes nothing.
  /// @{
  [[nodiscard]] UnsafeArray<T> into_unsafe() && { return into<unsafe>(); }
  [[nodiscard]] ReadOnlyArray<T> into_read_only() && { return into<read_only>(); }
  [[nodiscard]] AtomicArray<T> into_atomic() && { return into<atomic>(); }
  [[nodiscard]] LocalLockArray<T> into_local_lock() && { return into<local_lock>(); }
  [[nodiscard]] GlobalLockArray<T> into_global_lock() && { return into<global_lock>(); }
  /// @}

 private:
  struct ToProxy {
    detail::ArrayPart* part;
    AtomicElement<T> operator()(T& element) const { return {element, *part}; }
  };

  static Array whole(detail::Handle made) {
    const std::size_t size = detail::part_of<detail::ArrayPart>(made).layout.size();
    return Array(std::move(made), {0, size});
  }

  [[nodiscard]] std::span<T> own() const {
    const detail::View offsets = this->ref().own();
    return {reinterpret_cast<T*>(this->part().data) + offsets.begin, offsets.size};
  }

  [[nodiscard]] auto elements() const {
    if constexpr (Kind == atomic) {
      return own() | std::views::transform(ToProxy{&this->part()});
    } else {
      return std::span<std::conditional_t<writable, T, const T>>(own());
    }
  }

  /// As indices of the whole array.
  [[nodiscard]] detail::View range(std::size_t start, std::size_t count) const {
    detail::check_within(start, count, this->size());
    return {this->view_.begin + start, count};
  }

  Future<void> get_range(std::size_t start, std::size_t count, T* target) const {
    if constexpr (is_one_sided) {
      return get_elements(this->part(), range(start, count), target);
    } else {
      return this->load_into(detail::Indices::from(start, count), target);
    }
  }

  template <class Result, class Op>
  Future<Result> fold_or(Op op, Result if_empty) const {
    return detail::transform(
        detail::FoldKernel<T, Result, Op>::start(this->ref(), op),
        [if_empty](const std::optional<Result>& all) { return all.value_or(if_empty); });
  }

  template <detail::ArrayKind Other>
  Array<T, Other> into() {
    return Array<T, Other>(convert_array(*this, Other), this->view_);
  }
};

}  // namespace lamellar
