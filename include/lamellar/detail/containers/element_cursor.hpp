#pragma once

#include <cstddef>
#include <cstdint>

#include <lamellar/detail/containers/array_part.hpp>
#include <lamellar/detail/containers/visit.hpp>

// How visits reach an array's elements.
namespace lamellar::detail {

/// Keys are offsets into the part.
template <class T>
class ElementCursor {
 public:
  using Key = std::size_t;
  using Value = T;

  explicit ElementCursor(Pinnable& object) noexcept
      : part_(static_cast<ArrayPart&>(object)), elements_(reinterpret_cast<T*>(part_.data)) {}

  [[nodiscard]] static bool is_large() noexcept { return true; }

  void prefetch(std::size_t offset) const noexcept {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(elements_) + offset * sizeof(T);
    __builtin_prefetch(reinterpret_cast<const void*>(address), 1);  // NOLINT(*-no-int-to-ptr)
  }

  [[nodiscard, gnu::always_inline]] T* find(NoSuspendScope& scope, std::size_t offset) const {
    if (!part_.lock.is_held_in(scope)) [[unlikely]] {
      part_.lock.lock_in(scope);
    }
    return elements_ + offset;
  }

 private:
  ArrayPart& part_;
  T* const elements_;
};

template <class T, class F, class... Args>
using ElementVisit = VisitFor<ElementCursor<T>, Absent::impossible, F, Args...>;

}  // namespace lamellar::detail
