#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <lamellar/detail/objects/darc_part.hpp>

namespace lamellar {

/// Names a Darc's object without keeping it alive. It can be copied and sent anywhere.
template <class T>
class WeakDarc {
 public:
  WeakDarc() = default;
  explicit WeakDarc(detail::ObjectId id) noexcept : id_(id) {}

  /// One-sided. A handle, if the object lives, is still a plain Darc, and has a part on this PE.
  /// Where this PE holds no handle, it waits for an answer from the team's first.
  [[nodiscard]] std::optional<Darc<T>> upgrade() const {
    detail::Handle handle = detail::upgrade(id_);
    if (object_of(handle) == nullptr || detail::part_of<detail::DarcPart<T>>(handle).guarded)
      return std::nullopt;
    return Darc<T>(std::move(handle));
  }

 private:
  detail::ObjectId id_{};
};

/// A distributed, reference-counted pointer to one `T` on each member of a team. Sent in a
/// message, it names the receiver's `T`.
///
/// Copying, sending and dropping a handle are not collective. Every member's `T` lives while any
/// PE or any message holds a handle, and is then destroyed by a task. Handlers run concurrently,
/// so `T` must guard itself. A handle that outlives the World may only be destroyed.
template <class T>
class Darc final : public detail::DarcBase<T> {
 public:
  using detail::DarcBase<T>::DarcBase;

  /// This PE's `T`.
  T& operator*() const { return this->part().value; }
  T* operator->() const { return std::addressof(**this); }

  [[nodiscard]] WeakDarc<T> downgrade() const { return WeakDarc<T>(this->part().id()); }
};

/// Collective. Builds this PE's `T` in place from `args`, which may differ between PEs. If that
/// throws on any member, this throws on all.
template <class T, class... Args>
  requires detail::MadeFrom<T, Args...>
[[nodiscard]] Darc<T> make_darc(const Team& team, Args&&... args) {
  return Darc<T>(
      detail::create_darc<T>(team, detail::Call::make_darc, std::forward<Args>(args)...));
}

}  // namespace lamellar
