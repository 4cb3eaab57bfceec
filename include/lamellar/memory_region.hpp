#pragma once

#include <cstddef>
#include <initializer_list>
#include <utility>
#include <vector>

#include <lamellar/detail/objects/region_base.hpp>
#include <lamellar/detail/support/convert.hpp>
#include <lamellar/world.hpp>

namespace lamellar {

/// The same number of zeroed elements on each member of a team, which any member can read and write
/// with no handler. It is a handle, like a Darc.
///
/// The calls that take a PE are one-sided. Puts and gets are not atomic, and are not ordered until
/// they are waited for. A ready future means that the data is visible at its target. A PE or an
/// element that is out of range throws Error.
template <detail::ArrayElement T>
class SharedMemoryRegion final : public detail::RegionBase<T> {
  using Kind = detail::WordOp::Kind;
  using Value = detail::Given<T>;

 public:
  using detail::RegionBase<T>::RegionBase;

  /// Collective. Throws OutOfMemory on every member if one lacks the memory.
  SharedMemoryRegion(const Team& team, std::size_t size, Atomics atomics = Atomics::cpu)
      : detail::RegionBase<T>(team_state_of(team), detail::ObjectScope::members, size, atomics) {}

  /// Whether it asked for `Atomics::network` and got them, which is the same on all members. That
  /// takes 64-bit integers, a team that uses the network, and InfiniBand or RoCE on every member.
  [[nodiscard]] bool has_network_atomics() const { return this->part().has_network_atomics; }

  [[nodiscard]] Team team() const { return Team(this->part().team_state()); }

  /// The elements from `begin` up to `end` on each member, numbered from 0. It shares the memory.
  [[nodiscard]] SharedMemoryRegion sub_region(std::size_t begin, std::size_t end) const {
    return this->narrowed(*this, begin, end);
  }

  /// It has read the values when it returns.
  template <detail::RangeOf<T> R = std::initializer_list<T>>
  Future<void> put(Pe pe, std::size_t offset, const R& values) const {
    return this->put_to(world_pe(pe), offset, detail::span_of(values));
  }

  /// Puts with no copy in between. The range must live, unchanged, until the future is ready.
  template <detail::RangeOf<T> R>
  Future<void> put_from(Pe pe, std::size_t offset, R&& values) const {
    return this->template lend_to<R>(world_pe(pe), offset, detail::span_of(values));
  }

  /// Puts to every member, this one included.
  template <detail::RangeOf<T> R = std::initializer_list<T>>
  Future<void> put_all(std::size_t offset, const R& values) const {
    const detail::Place first = this->place(0, offset, std::ranges::size(values));
    return put_bytes_to_all(first.part, first.offset, std::as_bytes(detail::span_of(values)));
  }

  /// Puts, and once the data is visible adds 1 to an element of `signals` on the same PE, which
  /// can `wait_until` it has.
  template <detail::Word Signal, detail::RangeOf<T> R = std::initializer_list<T>>
  Future<void> put_signal(Pe pe, std::size_t offset, const R& values,
                          const SharedMemoryRegion<Signal>& signals, std::size_t slot) const {
    return this->put_and_signal(world_pe(pe), offset, detail::span_of(values), signals,
                                world_pe(pe), slot);
  }

  Future<std::vector<T>> get(Pe pe, std::size_t offset, std::size_t count) const {
    return this->get_from(world_pe(pe), offset, count);
  }

  /// Fills a range, which must live until the future is ready.
  template <detail::TargetFor<T> R>
  Future<void> get_into(Pe pe, std::size_t offset, R&& target) const {
    return this->get_from(world_pe(pe), offset, std::span<T>(detail::span_of(target)));
  }

  /// @name Atomic operations
  /// Atomic with each other from any PE and, unless `has_network_atomics()`, with `std::atomic_ref`
  /// on `local()`. They give the element's previous value.
  /// @{
  Future<T> fetch_add(Pe pe, std::size_t offset, Value value) const
    requires detail::Word<T>
  {
    return this->update(world_pe(pe), offset, Kind::add, value.value);
  }
  Future<T> swap(Pe pe, std::size_t offset, Value value) const
    requires detail::Word<T>
  {
    return this->update(world_pe(pe), offset, Kind::swap, value.value);
  }
  Future<Exchanged<T>> compare_exchange(Pe pe, std::size_t offset, Value expected,
                                        Value desired) const
    requires detail::Word<T>
  {
    return this->exchange_if(world_pe(pe), offset, expected.value, desired.value);
  }
  /// @}

 private:
  [[nodiscard]] Pe world_pe(Pe pe) const { return this->part().team_state().world_pe(pe); }
};

/// Zeroed elements on the one PE that makes it. Sent in a message, it still names that PE's memory,
/// which lives while any PE holds a handle. Its calls are those of SharedMemoryRegion.
template <detail::ArrayElement T>
class OneSidedMemoryRegion final : public detail::RegionBase<T> {
  using Kind = detail::WordOp::Kind;
  using Value = detail::Given<T>;

 public:
  using detail::RegionBase<T>::RegionBase;

  /// Not collective. Throws OutOfMemory.
  OneSidedMemoryRegion(const World& world, std::size_t size)
      : detail::RegionBase<T>(team_state_of(world), detail::ObjectScope::one_sided, size) {}

  /// The world PE that has the memory.
  [[nodiscard]] Pe owner() const { return detail::owner_of(this->part()); }

  [[nodiscard]] OneSidedMemoryRegion sub_region(std::size_t begin, std::size_t end) const {
    return this->narrowed(*this, begin, end);
  }

  template <detail::RangeOf<T> R = std::initializer_list<T>>
  Future<void> put(std::size_t offset, const R& values) const {
    return this->put_to(owner(), offset, detail::span_of(values));
  }

  template <detail::RangeOf<T> R>
  Future<void> put_from(std::size_t offset, R&& values) const {
    return this->template lend_to<R>(owner(), offset, detail::span_of(values));
  }

  /// The signal goes to the owner of `signals`.
  template <detail::Word Signal, detail::RangeOf<T> R = std::initializer_list<T>>
  Future<void> put_signal(std::size_t offset, const R& values,
                          const OneSidedMemoryRegion<Signal>& signals, std::size_t slot) const {
    return this->put_and_signal(owner(), offset, detail::span_of(values), signals, signals.owner(),
                                slot);
  }

  Future<std::vector<T>> get(std::size_t offset, std::size_t count) const {
    return this->get_from(owner(), offset, count);
  }

  template <detail::TargetFor<T> R>
  Future<void> get_into(std::size_t offset, R&& target) const {
    return this->get_from(owner(), offset, std::span<T>(detail::span_of(target)));
  }

  Future<T> fetch_add(std::size_t offset, Value value) const
    requires detail::Word<T>
  {
    return this->update(owner(), offset, Kind::add, value.value);
  }
  Future<T> swap(std::size_t offset, Value value) const
    requires detail::Word<T>
  {
    return this->update(owner(), offset, Kind::swap, value.value);
  }
  Future<Exchanged<T>> compare_exchange(std::size_t offset, Value expected, Value desired) const
    requires detail::Word<T>
  {
    return this->exchange_if(owner(), offset, expected.value, desired.value);
  }
};

}  // namespace lamellar
