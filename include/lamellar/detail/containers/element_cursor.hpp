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

  static constexpr std::size_t visits_ahead = 64;

  explicit ElementCursor(Pinnable& object) noexcept
      : part_(static_cast<ArrayPart&>(object)),
        elements_(reinterpret_cast<T*>(part_.data)),
        stripe_of_(part_.lock.finder()) {}

  [[nodiscard]] static bool is_large() noexcept { return true; }

  [[nodiscard]] std::size_t num_locks() const noexcept { return part_.lock.size(); }
  [[nodiscard]] std::size_t lock_of(std::size_t offset) const noexcept {
    return stripe_of_(offset);
  }

  void prefetch(std::size_t offset) const noexcept {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(elements_) + offset * sizeof(T);
    prefetch_to_read(reinterpret_cast<const void*>(address));  // NOLINT(*-no-int-to-ptr)
  }

  [[nodiscard, gnu::always_inline]] T* find(NoSuspendScope& scope, std::size_t offset) const {
    scope.hold(part_.lock[lock_of(offset)]);
    return elements_ + offset;
  }

 private:
  ArrayPart& part_;
  T* const elements_;
  const StripedLock::Finder stripe_of_;
};

template <class T, class F, class... Args>
using ElementVisit = VisitFor<ElementCursor<T>, Absent::impossible, F, Args...>;

}  // namespace lamellar::detail
