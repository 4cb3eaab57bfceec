#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <lamellar/atomics.hpp>
#include <lamellar/detail/collectives/ranges.hpp>
#include <lamellar/detail/objects/window.hpp>
#include <lamellar/detail/support/convert.hpp>
#include <lamellar/exchanged.hpp>
#include <lamellar/team.hpp>

namespace lamellar::detail {

template <class T>
concept Word = std::integral<T> && (sizeof(T) == 4 || sizeof(T) == 8);

/// Collective, unless it is one-sided. Throws OutOfMemory.
LAMELLAR_EXPORT Handle create_region(TeamState& team, ObjectScope scope, std::size_t size,
                                     std::size_t element_size, std::uint16_t type, Atomics atomics);

/// The world PE that made a one-sided region.
LAMELLAR_EXPORT Pe owner_of(const Object& region) noexcept;

[[noreturn]] LAMELLAR_EXPORT void throw_not_owner(Pe owner);

/// What both kinds of region have in common. The protected calls take world PEs.
template <ArrayElement T>
class RegionBase : public Handle {
 public:
  using value_type = T;

  /// An empty handle, to be assigned to. Using it throws Error.
  RegionBase() = default;
  RegionBase(Lent lent, View view) noexcept : Handle(lent), view_(view) {}

  /// The elements on one PE.
  [[nodiscard]] std::size_t size() const noexcept { return view_.size; }

  /// This PE's elements. Throws Error for a one-sided region that another PE owns.
  [[nodiscard]] std::span<T> local() const {
    if (part().data == nullptr) throw_not_owner(owner_of(part()));
    return {reinterpret_cast<T*>(part().data) + view_.begin, view_.size};
  }

  /// Waits until this PE's element at `slot` is `at_least`, and gives it. The data of each
  /// `put_signal` that it counts is then visible. Other writes to it are seen within 20 ms.
  T wait_until(std::size_t slot, Given<T> at_least, Where where = Where::current()) const
    requires Word<T>
  {
    const WaitSite site("a region's wait_until", where);
    check_within(slot, 1, size());
    // Its load pairs with the signal's addition, which follows the data.
    const std::atomic_ref word(local()[slot]);
    T seen{};
    wait_for_signal(part(), [&] { return (seen = word.load()) >= at_least.value; });
    return seen;
  }

  friend View view_of(const RegionBase& region) noexcept { return region.view_; }

 protected:
  template <ArrayElement>
  friend class RegionBase;

  RegionBase(TeamState& team, ObjectScope scope, std::size_t size, Atomics atomics = Atomics::cpu)
      : Handle(create_region(team, scope, size, sizeof(T), type_summary<T>,
                             Word<T> ? atomics : Atomics::cpu)),
        view_{0, size} {}

  [[nodiscard]] WindowPart& part() const { return part_of<WindowPart>(*this); }

  template <class Region>
  [[nodiscard]] static Region narrowed(Region region, std::size_t begin, std::size_t end) {
    check_within(begin, end - begin, region.size());
    region.view_ = {region.view_.begin + begin, end - begin};
    return region;
  }

  [[nodiscard]] Place place(Pe pe, std::size_t offset, std::size_t count) const {
    WindowPart& own = part();
    check_within(offset, count, size());
    return {own, pe, (view_.begin + offset) * sizeof(T)};
  }

  Future<void> put_to(Pe pe, std::size_t offset, std::span<const T> values) const {
    return put_bytes(place(pe, offset, values.size()), std::as_bytes(values));
  }

  /// A temporary that owns its elements would be gone too soon, and is copied.
  template <class R>
  Future<void> lend_to(Pe pe, std::size_t offset, std::span<const T> values) const {
    if constexpr (!std::ranges::borrowed_range<R>) return put_to(pe, offset, values);
    return put_borrowed(place(pe, offset, values.size()), std::as_bytes(values));
  }

  Future<std::vector<T>> get_from(Pe pe, std::size_t offset, std::size_t count) const {
    const Place from = place(pe, offset, count);
    return filled_vector<T>(count, [&](T* first) {
      return get_bytes(from, std::as_writable_bytes(std::span(first, count)));
    });
  }

  Future<void> get_from(Pe pe, std::size_t offset, std::span<T> target) const {
    const Place from = place(pe, offset, target.size());
    return fill_borrowed(std::as_writable_bytes(target), Aliased::no, [&](std::byte* memory) {
      return get_bytes(from, {memory, target.size_bytes()});
    });
  }

  template <Word Signal>
  Future<void> put_and_signal(Pe pe, std::size_t offset, std::span<const T> values,
                              const RegionBase<Signal>& signals, Pe signalled,
                              std::size_t slot) const {
    signals.part().check_receiver(signalled);
    const Place word = signals.place(signalled, slot, 1);
    return signal_after(put_to(pe, offset, values), word, sizeof(Signal));
  }

  Future<T> update(Pe pe, std::size_t offset, WordOp::Kind kind, T operand, T expected = {}) const {
    const WordOp op{kind, sizeof(T), static_cast<std::uint64_t>(operand),
                    static_cast<std::uint64_t>(expected)};
    return transform(apply_to_word(place(pe, offset, 1), op),
                     [](std::uint64_t previous) { return static_cast<T>(previous); });
  }

  Future<Exchanged<T>> exchange_if(Pe pe, std::size_t offset, T expected, T desired) const {
    return transform(
        update(pe, offset, WordOp::Kind::compare_exchange, desired, expected),
        [expected](T previous) { return Exchanged<T>{previous == expected, previous}; });
  }

 private:
  View view_;
};

}  // namespace lamellar::detail
