#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include <lamellar/detail/creation.hpp>
#include <lamellar/team.hpp>

namespace lamellar {

namespace detail {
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
};
}  // namespace detail

/// A distributed, reference-counted pointer to one `T` on each member of a team. Sent in a
/// message, it names the receiver's `T`.
///
/// Copying, sending and dropping a handle are not collective. Every member's `T` lives while any
/// PE or any message holds a handle, and is then destroyed by a task. Handlers run concurrently,
/// so `T` must guard itself. A handle that outlives the World may only be destroyed.
template <class T>
class Darc : public detail::Handle {
 public:
  /// An empty handle, to be assigned to. Using it throws Error.
  Darc() = default;
  explicit Darc(Lent lent) noexcept : Handle(lent) {}
  explicit Darc(Handle&& made) noexcept : Handle(std::move(made)) {}

  /// This PE's `T`.
  T& operator*() const { return detail::part_of<detail::DarcPart<T>>(*this).value; }
  T* operator->() const { return std::addressof(**this); }

  explicit operator bool() const noexcept { return object_of(*this) != nullptr; }

  [[nodiscard]] Team team() const { return Team(detail::part_of<detail::Object>(*this).group()); }
};

/// Collective. Builds this PE's `T` in place from `args`, which may differ between PEs. If that
/// throws on any member, this throws on all.
template <class T, class... Args>
  requires std::constructible_from<T, Args...> || std::is_aggregate_v<T>
[[nodiscard]] Darc<T> make_darc(const Team& team, Args&&... args) {
  return Darc<T>(detail::create_object(
      group_of(team),
      {.type = static_cast<std::uint16_t>(sizeof(T)), .call = detail::Call::make_darc},
      [&]() -> std::unique_ptr<detail::Object> {
        return std::make_unique<detail::DarcPart<T>>(std::forward<Args>(args)...);
      }));
}

}  // namespace lamellar
