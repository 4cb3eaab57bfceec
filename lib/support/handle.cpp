#include <lamellar/detail/support/handle.hpp>
#include <lamellar/error.hpp>

namespace lamellar::detail {

void RefCounted::drop(std::uint64_t amount) noexcept {
  // The load is only a first guess. Each drop releases its holder's use of the object, and the
  // subtraction in `drop_last` acquires them all.
  std::uint64_t count = count_.load(std::memory_order_relaxed);
  while (count != amount) {
    if (count_.compare_exchange_weak(count, count - amount, std::memory_order_acq_rel)) return;
  }
  drop_last(amount);
}

void throw_empty_handle() {
  throw Error("this handle is empty: it was default-constructed or moved from");
}

}  // namespace lamellar::detail
