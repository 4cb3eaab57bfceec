#pragma once

#include <concepts>
#include <cstddef>
#include <span>

#include <lamellar/detail/containers/array_kernels.hpp>
#include <lamellar/detail/support/convert.hpp>

// How a PE reaches its own elements of an atomic or a locked array.
namespace lamellar {

/// A local element of an AtomicArray. Each call is atomic with every other operation on the
/// element, from any PE. Valid while a handle to the array lives on this PE.
template <detail::ArrayElement T>
class AtomicElement {
  using Value = detail::Given<T>;

 public:
  AtomicElement(T& element, detail::ArrayPart& part) noexcept : element_(&element), part_(&part) {}
  AtomicElement(const AtomicElement&) = default;
  /// Use `store`.
  AtomicElement& operator=(const AtomicElement&) = delete;
  ~AtomicElement() = default;

  [[nodiscard]] T load() const { return change<detail::Load<T>>({}); }
  operator T() const { return load(); }  // NOLINT(*-explicit-*)

  void store(const Value& value) const { swap(value); }
  T swap(const Value& value) const { return change<detail::Update<T, op::Store>>(value.value); }

  Exchanged<T> compare_exchange(const Value& expected, const Value& desired) const
    requires std::equality_comparable<T>
  {
    return change<detail::ExchangeIfEqual<T>>({expected.value, desired.value});
  }
  Exchanged<T> compare_exchange_epsilon(const Value& expected, const Value& desired,
                                        const Value& epsilon) const
    requires detail::HasDistance<T>
  {
    return change<detail::ExchangeIfNear<T>>({expected.value, desired.value, epsilon.value});
  }

  /// @name Updates
  /// `add(value)`, `fetch_add(value)` and their kin, as the array has them.
  /// @{
// NOLINTBEGIN(bugprone-macro-parentheses): Op is a type
#define LAMELLAR_ELEMENT_UPDATE(name, Op)              \
  void name(const Value& value) const                  \
    requires std::invocable<Op, T, T>                  \
  {                                                    \
    fetch_##name(value);                               \
  }                                                    \
  T fetch_##name(const Value& value) const             \
    requires std::invocable<Op, T, T>                  \
  {                                                    \
    detail::check_operand<Op>(value.value);            \
    return change<detail::Update<T, Op>>(value.value); \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  LAMELLAR_ELEMENT_UPDATE(add, op::Add)
  LAMELLAR_ELEMENT_UPDATE(sub, op::Sub)
  LAMELLAR_ELEMENT_UPDATE(mul, op::Mul)
  LAMELLAR_ELEMENT_UPDATE(div, op::Div)
  LAMELLAR_ELEMENT_UPDATE(rem, op::Rem)
  LAMELLAR_ELEMENT_UPDATE(bit_and, op::BitAnd)
  LAMELLAR_ELEMENT_UPDATE(bit_or, op::BitOr)
  LAMELLAR_ELEMENT_UPDATE(bit_xor, op::BitXor)
  LAMELLAR_ELEMENT_UPDATE(shl, op::Shl)
  LAMELLAR_ELEMENT_UPDATE(shr, op::Shr)
  LAMELLAR_ELEMENT_UPDATE(min, op::Min)
  LAMELLAR_ELEMENT_UPDATE(max, op::Max)
#undef LAMELLAR_ELEMENT_UPDATE
  /// @}

 private:
  template <class Change>
  auto change(const typename Change::Operand& operand) const {
    if (detail::NoSuspendScope::forbids(detail::LockRank::array_part)) [[unlikely]] {
      detail::throw_element_in_visitor();
    }
    const auto offset = element_ - reinterpret_cast<T*>(part_->data);
    const detail::ScopedLock lock(part_->lock.of(static_cast<std::size_t>(offset)));
    return Change::apply(*element_, operand);
  }

  T* element_;
  detail::ArrayPart* part_;
};

/// @cond
template <class T>
inline constexpr bool detail::is_view<AtomicElement<T>> = true;
/// @endcond

/// Holds the lock of a LocalLockArray or a GlobalLockArray, and is a contiguous range of this PE's
/// elements, which are const for a reader. It keeps the array alive. Name the guard: a span taken
/// from a temporary outlives the lock.
template <class Element>
class [[nodiscard]] ArrayGuard {
 public:
  ArrayGuard(const detail::Handle& array, std::span<Element> elements, detail::Access access)
      : guard_(array, scope_of(detail::part_of<detail::ArrayPart>(array).kind), access),
        elements_(elements) {
    detail::part_of<detail::ArrayPart>(array).wait_for_admitted();
  }

  [[nodiscard]] Element* data() const noexcept { return elements_.data(); }
  /// 0 once the guard has been unlocked or moved from.
  [[nodiscard]] std::size_t size() const noexcept {
    return object_of(guard_.handle()) != nullptr ? elements_.size() : 0;
  }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] Element* begin() const noexcept { return data(); }
  [[nodiscard]] Element* end() const noexcept { return data() + size(); }
  Element& operator[](std::size_t offset) const noexcept { return elements_[offset]; }

  /// Lets go before the guard ends, and leaves it empty.
  void unlock() noexcept { guard_.release(); }

 private:
  detail::ObjectLockGuard guard_;
  std::span<Element> elements_;
};

}  // namespace lamellar
