#pragma once

#include <optional>
#include <string_view>

#include <lamellar/detail/support/scopes.hpp>

namespace lamellar {

/// Marks its scope in the `LAMELLAR_TRACE` file, on the track of the calling thread, and does
/// nothing when no trace is written. Make it a local variable, in `main`, a task, a handler or a
/// thread of your own.
class TraceSpan {
 public:
  /// The first 70 bytes of the name are copied.
  [[nodiscard]] explicit TraceSpan(std::string_view name) noexcept {
    if (detail::is_tracing()) span_.emplace(detail::SpanLabel::Kind::user, name);
  }

 private:
  std::optional<detail::Span> span_;
};

}  // namespace lamellar
