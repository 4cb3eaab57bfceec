#pragma once

#include <utility>

#include <lamellar/detail/messaging/remote_call.hpp>

namespace lamellar {

/// What a handler returns to have the rest of its work done by its sender; see `reply_with`. To
/// the caller it is an `R`.
template <class R>
class [[nodiscard]] Reply {
 public:
  explicit Reply(detail::Handback handback) noexcept : handback_(std::move(handback)) {}

  /// Not public.
  friend const detail::Handback& handback_of(const Reply& reply) noexcept {
    return reply.handback_;
  }

 private:
  detail::Handback handback_;
};

/// For a handler to return: the handler `g(args...)` then runs back on the sender, and its result
/// is that of the sender's future. `g` may reply in the same way.
template <detail::Callable G, class... Args>
Reply<detail::ResultOf<G>> reply_with(G&& g, Args&&... args) {
  detail::Handback handback{};
  detail::with_message<detail::Sent::handback>(
      [&](const detail::Handler& handler, const auto&... values) {
        handback = {&handler, detail::Packed::of(values...)};
      },
      std::forward<G>(g), std::forward<Args>(args)...);
  return Reply<detail::ResultOf<G>>(std::move(handback));
}

}  // namespace lamellar
