#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/containers/layout.hpp>
#include <lamellar/detail/memory/page_collapser.hpp>
#include <lamellar/detail/objects/object_lock_guard.hpp>
#include <lamellar/detail/objects/window.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/detail/support/striped_lock.hpp>

namespace lamellar::detail {

enum class ArrayKind : std::uint8_t { unsafe, read_only, atomic, local_lock, global_lock };

constexpr bool has_guards(ArrayKind kind) {
  return kind == ArrayKind::local_lock || kind == ArrayKind::global_lock;
}

constexpr LockScope scope_of(ArrayKind kind) {
  return kind == ArrayKind::global_lock ? LockScope::team : LockScope::pe_in_turn;
}

/// One PE's part of an array of any kind and element type.
class ArrayPart : public WindowPart {
 public:
  ArrayPart(Layout whole, std::size_t element_size)
      : layout(std::move(whole)), element_size(element_size) {}

  /// Once a guard's lock is granted, as an operation that was admitted before may still be running.
  void wait_for_admitted() { const ScopedLock wait(lock.whole()); }

  const Layout layout;
  const std::size_t element_size;
  std::size_t offset_size = 0;  ///< The bytes of a local offset in a message.
  ArrayKind kind{};             ///< Changes only while the team is quiet.

  /// Makes operations atomic for any element type. Only the owner takes it, and each stripe once
  /// for a bucket of a batch. Of the user's code, only visitors and the element's operators run
  /// under it.
  StripedLock lock;
  PageCollapser pages;
  /// The threads that have many operations to apply. Relaxed is enough for such a hint.
  alignas(64) std::atomic<unsigned> appliers{0};
};

/// An array or a sub-array, which the caller holds.
struct ArrayRef {
  ArrayPart& part;
  View view;

  /// The offsets of this PE's elements.
  [[nodiscard]] View own() const noexcept {
    return part.layout.share(part.team_state().my_rank, view);
  }
};

struct ArrayType {
  ArrayKind kind;
  std::size_t element_size;
  std::uint16_t summary;
};

// These are collective.

/// Zeroed storage from the heap; throws OutOfMemory on all if any member lacks it.
LAMELLAR_EXPORT Handle create_array(TeamState& team, ArrayType type, std::size_t size,
                                    Distribution distribution);

/// The members' elements, joined in rank order.
LAMELLAR_EXPORT Handle create_array_from(TeamState& team, ArrayType type,
                                         std::span<const std::byte> own, Distribution distribution);

LAMELLAR_EXPORT Handle convert_array(Handle& handle, ArrayKind kind);

/// Gives `fill` this PE's elements, some at a time, while nothing else can use them.
LAMELLAR_EXPORT void fill_array(const Handle& handle, View view, FunctionRef<void(View)> fill);

[[noreturn]] LAMELLAR_EXPORT void throw_bad_index(long double index, std::size_t size);
[[noreturn]] LAMELLAR_EXPORT void throw_bad_offset(std::size_t offset, std::size_t local_size);
[[noreturn]] LAMELLAR_EXPORT void throw_unequal_lengths(std::size_t indices, std::size_t values);
[[noreturn]] LAMELLAR_EXPORT void throw_zero_divisor();
[[noreturn]] LAMELLAR_EXPORT void throw_element_in_visitor();

}  // namespace lamellar::detail
