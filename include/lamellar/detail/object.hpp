#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include <lamellar/detail/export.hpp>
#include <lamellar/detail/pinnable.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

struct Group;
class Registry;

/// One PE's part of a distributed object, with its share of the count that spans all PEs.
class LAMELLAR_EXPORT Object : public Pinnable {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  [[nodiscard]] Group& group() const noexcept { return *group_; }

  void retain() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  void release() noexcept;
  void pin() noexcept final;
  void unpin() noexcept final;

 private:
  friend class Registry;

  std::shared_ptr<Registry> registry_;
  Group* group_ = nullptr;
  std::atomic<std::size_t> count_{1};  // handles and pins; to and from zero only in the registry
  std::atomic<std::size_t> pins_{0};
  std::optional<Pe> creditor_;  // whose pin this PE keeps until its count is zero
};

/// The base of every handle to an Object, and what makes a type travel as one.
///
/// A handler's argument is lent by its batch and counts for nothing, which spares two atomic
/// operations for each message. Anything copied or moved from it counts.
class Handle {
 public:
  struct Owned {
    Object* object;
  };
  struct Lent {
    Object* object;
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
    if (counts_) object_->release();
  }

  /// Null for an empty handle.
  friend Object* object_of(const Handle& handle) noexcept { return handle.object_; }

 private:
  Object* object_ = nullptr;
  bool counts_ = false;
};

template <class T>
concept IsHandle = std::derived_from<T, Handle> && std::constructible_from<T, Handle::Lent>;

[[noreturn]] LAMELLAR_EXPORT void throw_empty_handle();

/// Throws Error for an empty handle.
template <std::derived_from<Object> Part>
Part& part_of(const Handle& handle) {
  Object* object = object_of(handle);
  if (object == nullptr) [[unlikely]] {
    throw_empty_handle();
  }
  return static_cast<Part&>(*object);
}

}  // namespace lamellar::detail
