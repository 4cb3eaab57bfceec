#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <mutex>
#include <ranges>
#include <span>
#include <utility>

#include <lamellar/detail/array_base.hpp>

namespace lamellar {

/// A local element of an AtomicArray. Each call is atomic with every other operation on the
/// element, from any PE. Valid while a handle to the array lives on this PE.
template <detail::ArrayElement T>
class AtomicElement {
 public:
  AtomicElement(T& element, detail::SpinLock& lock) noexcept : element_(&element), lock_(&lock) {}

  [[nodiscard]] T load() const {
    const std::lock_guard lock(*lock_);
    return *element_;
  }
  void store(const T& value) const { swap(value); }

  // These give the previous value.
  T swap(const T& value) const {
    return update([](const T& /*old*/, const T& given) { return given; }, value);
  }
  T fetch_add(const T& value) const
    requires std::invocable<op::Add, T, T>
  {
    return update(op::add, value);
  }

 private:
  template <class Op>
  T update(Op op, const T& value) const {
    const std::lock_guard lock(*lock_);
    return std::exchange(*element_, op(*element_, value));
  }

  T* element_;
  detail::SpinLock* lock_;
};

/// A distributed array on which every operation is atomic for each element, whatever its type.
template <detail::ArrayElement T>
class AtomicArray : public detail::ArrayBase<T> {
 public:
  using detail::ArrayBase<T>::ArrayBase;

  /// This PE's elements: a random-access range of AtomicElement.
  [[nodiscard]] auto local_data() const {
    detail::ArrayPart& part = this->part();
    return part.elements<T>() | std::views::transform(ToProxy{&part.lock});
  }

  /// One-sided. Adds one value, or as many values as there are indices, to the elements at
  /// `indices`: a range of any integer type, or a braced list. Repeated indices all apply.
  template <class Value = std::initializer_list<T>>
    requires(std::convertible_to<const Value&, T> || detail::ValuesFor<Value, T>) &&
            std::invocable<op::Add, T, T>
  Future<void> batch_add(detail::Indices indices, const Value& value) const {
    return this->template update<op::Add>(indices, value);
  }

  /// One-sided. Adds each of many values to one element.
  template <detail::Index I, detail::ValuesFor<T> Values = std::initializer_list<T>>
    requires std::invocable<op::Add, T, T>
  Future<void> batch_add(I index, const Values& values) const {
    return batch_add(detail::Indices::repeated(index, std::ranges::size(values)), values);
  }

 private:
  struct ToProxy {
    detail::SpinLock* lock;
    AtomicElement<T> operator()(T& element) const { return {element, *lock}; }
  };
};

}  // namespace lamellar
