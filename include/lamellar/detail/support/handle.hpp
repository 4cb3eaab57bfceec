#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/pinnable.hpp>

namespace lamellar::detail {

/// What a Handle refers to. It counts this PE's handles and pins in one word.
class LAMELLAR_EXPORT RefCounted : public Pinnable {
 public:
  // Adding can be relaxed, as the caller holds the object already.
  void retain() noexcept { count_.fetch_add(one_handle, std::memory_order_relaxed); }
  void release() noexcept { drop(one_handle); }
  void pin() noexcept final { count_.fetch_add(one_pin, std::memory_order_relaxed); }
  void unpin() noexcept final { drop(one_pin); }

 protected:
  static constexpr std::uint64_t one_handle = 1;
  static constexpr std::uint64_t one_pin = std::uint64_t{1} << 36;

  RefCounted() = default;
  ~RefCounted() = default;

  /// Takes an amount off the count that would bring it to zero, unless another thread adds first.
  virtual void drop_last(std::uint64_t amount) noexcept = 0;

  // Every batch writes it, so it is apart from the id, which every message reads.
  alignas(64) std::atomic<std::uint64_t> count_{one_handle};

 private:
  void drop(std::uint64_t amount) noexcept;
};

/// The base of every handle to a distributed object, and what makes a type travel as one.
///
/// A handler's argument is lent by its batch and counts for nothing, which spares two atomic
/// operations for each message. Anything copied or moved from it counts.
class Handle {
 public:
  struct Owned {
    RefCounted* object;
  };
  struct Lent {
    RefCounted* object;
  };

  Handle() = default;
  explicit Handle(Owned owned) noexcept : object_(owned.object), counts_(true) {}
  explicit Handle(Lent lent) noexcept : object_(lent.object) {}

  Handle(const Handle& other) noexcept : object_(other.object_), counts_(object_ != nullptr) {
    if (counts_) object_->retain();
  }
  Handle(Handle&& other) noexcept
      : object_(std::exchange(other.object_, nullptr)), counts_(object_ != nullptr) {
    if (!std::exchange(other.counts_, false) && counts_) object_->retain();
  }
  Handle& operator=(Handle other) noexcept {
    std::swap(object_, other.object_);
    std::swap(counts_, other.counts_);
    return *this;
  }
  ~Handle() {
    // The second test follows from the first, but g++ 12 warns without it.
    if (counts_ && object_ != nullptr) object_->release();
  }

  /// Null for an empty handle.
  friend RefCounted* object_of(const Handle& handle) noexcept { return handle.object_; }

 private:
  RefCounted* object_ = nullptr;
  bool counts_ = false;
};

/// Which elements of an object a handle names.
struct View {
  std::size_t begin = 0;
  std::size_t size = 0;
};

/// A handle that travels with a View, which `view_of` gives.
template <class T>
concept ViewingHandle =
    std::derived_from<T, Handle> && std::constructible_from<T, Handle::Lent, View>;

template <class T>
concept IsHandle =
    ViewingHandle<T> || (std::derived_from<T, Handle> && std::constructible_from<T, Handle::Lent>);

/// A new handle to an object that is held already.
inline Handle hold(Pinnable* object) noexcept {
  const Handle lent(Handle::Lent{static_cast<RefCounted*>(object)});
  return {lent};  // NOLINT(performance-no-automatic-move): the copy is what holds it
}

[[noreturn]] LAMELLAR_EXPORT void throw_empty_handle();

}  // namespace lamellar::detail
