#pragma once

#include <atomic>
#include <concepts>
#include <memory>
#include <utility>

#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/detail/objects/object_lock_guard.hpp>
#include <lamellar/team.hpp>

namespace lamellar {

template <class T>
class Darc;
template <class T, detail::LockScope Scope>
class RwDarc;

namespace detail {

template <class T, class... Args>
concept MadeFrom = std::constructible_from<T, Args...> || std::is_aggregate_v<T>;

template <class T>
struct DarcPart final : Object {
  template <class... Args>
  explicit DarcPart(Args&&... args) : value(make(std::forward<Args>(args)...)) {}

  // Not every compiler initialises an aggregate from parentheses.
  template <class... Args>
  static T make(Args&&... args) {
    if constexpr (std::constructible_from<T, Args...>) {
      return T(std::forward<Args>(args)...);
    } else {
      return T{std::forward<Args>(args)...};
    }
  }

  T value;
  std::atomic<bool> guarded{false};  ///< Its handles are those of an RwDarc.
};

template <class T, class... Args>
Handle create_darc(const Team& team, Call call, Args&&... args) {
  return create_object(team_state_of(team), {.type = type_summary<T>, .call = call},
                       [&]() -> std::unique_ptr<Object> {
                         auto part = std::make_unique<DarcPart<T>>(std::forward<Args>(args)...);
                         part->guarded = call != Call::make_darc;
                         if (part->guarded) add_lock(*part);
                         return part;
                       });
}

/// Empty if the object is gone. Waits for the root's answer where this PE does not hold it.
LAMELLAR_EXPORT Handle upgrade(ObjectId id);

/// What the three kinds of Darc have in common.
template <class T>
class DarcBase : public Handle {
 public:
  /// An empty handle, to be assigned to. Using it throws Error.
  DarcBase() = default;
  explicit DarcBase(Lent lent) noexcept : Handle(lent) {}
  /// Not public. It takes no other kind of handle.
  explicit DarcBase(std::same_as<Handle> auto&& made) noexcept
      : Handle(std::forward<Handle>(made)) {}

  explicit operator bool() const noexcept { return object_of(*this) != nullptr; }

  [[nodiscard]] Team team() const { return Team(part().team_state()); }

  /// Collective. Each quiesces the team, gives the same object as another kind, and leaves this
  /// handle empty. While any PE holds a second handle or a guard, it throws Error on every member,
  /// naming that PE, and changes nothing.
  [[nodiscard]] Darc<T> into_darc() { return Darc<T>(convert(Call::into_darc)); }
  [[nodiscard]] RwDarc<T, LockScope::pe> into_local_rw() {
    return RwDarc<T, LockScope::pe>(convert(Call::into_local_rw));
  }
  [[nodiscard]] RwDarc<T, LockScope::team> into_global_rw() {
    return RwDarc<T, LockScope::team>(convert(Call::into_global_rw));
  }

 protected:
  [[nodiscard]] DarcPart<T>& part() const { return part_of<DarcPart<T>>(*this); }

 private:
  Handle convert(Call call) {
    return convert_object(*this, call, [this, call] {
      part().guarded = call != Call::into_darc;
      add_lock(part());
    });
  }
};

}  // namespace detail
}  // namespace lamellar
