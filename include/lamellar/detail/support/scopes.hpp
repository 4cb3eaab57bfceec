#pragma once

#include <array>
#include <cstdint>
#include <source_location>
#include <string_view>
#include <utility>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/export.hpp>

// What a task is in the middle of.
namespace lamellar::detail {

/// The last parameter of a call that may wait, which callers leave to its default.
using Where = std::source_location;

struct Cascade;
class Span;
class WaitSite;

/// The innermost scope of each kind, and the task's counters. They leave the thread with the task.
struct Scopes {
  const WaitSite* site = nullptr;
  Span* span = nullptr;
  Cascade* cascade = nullptr;
  std::uint32_t spawned_bytes = 0;  ///< Since the task last looked at the length of its queue.
  std::uint32_t extra_queues = 0;  ///< By how many times its usual length that queue may be longer.
};

LAMELLAR_EXPORT extern constinit thread_local Scopes current_scopes
    [[gnu::tls_model("initial-exec")]];

/// Names the waits in its scope.
class WaitSite {
 public:
  /// `call` is a literal.
  explicit WaitSite(const char* call, Where where = {}) noexcept
      : call(call), where(where), outer(std::exchange(current_scopes.site, this)) {}
  WaitSite(const WaitSite&) = delete;
  WaitSite& operator=(const WaitSite&) = delete;
  ~WaitSite() { current_scopes.site = outer; }

  const char* const call;
  const Where where;
  const WaitSite* const outer;
};

/// What a stretch of one thread's time was spent on.
struct SpanLabel {
  enum class Kind : std::uint8_t { user, task, handler, wait };

  Kind kind = Kind::user;
  std::uint8_t length = 0;
  std::array<char, 70> name{};
  std::uint64_t handler = 0;
};

/// Records its scope on the thread's track, in pieces if the task suspends.
class LAMELLAR_EXPORT Span {
 public:
  Span(SpanLabel::Kind kind, std::string_view name, std::uint64_t handler = 0) noexcept;
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span();

  /// For this span and those around it, as their task leaves the thread and comes back.
  void pause_all() noexcept;
  void resume_all() noexcept;

 private:
  SpanLabel label_;
  Deadline begin_;
  Span* outer_;
};

/// Whether this process has a World that writes a trace.
LAMELLAR_EXPORT bool is_tracing() noexcept;

}  // namespace lamellar::detail
