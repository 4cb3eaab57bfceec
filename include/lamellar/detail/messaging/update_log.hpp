#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <lamellar/detail/messaging/delivery.hpp>
#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

namespace lamellar::detail {

struct LogCursor;

/// One thread's updates to one object, which are cheaper to send together than one by one. A
/// subclass holds them, and knows how.
///
/// The owner appends with no lock, and passes the log on whenever it is full. Any thread may send
/// what has been published, so none waits for the owner to come back.
class LAMELLAR_EXPORT UpdateLog {
 public:
  UpdateLog(const UpdateLog&) = delete;
  UpdateLog& operator=(const UpdateLog&) = delete;
  virtual ~UpdateLog() = default;

  /// Gives the calling thread a cursor for the posts to that handler, until it next waits. Its
  /// LogCursors must have room. The object is pinned while there may be anything to send.
  static LogCursor& open(std::shared_ptr<UpdateLog> log, const Handler& handler);

  /// For the owner. Waits for credit if the log has been sent regardless of it, as by a barrier.
  void wait_if_forced();

 protected:
  enum class Leaves : std::uint8_t {
    promptly,  ///< As soon as messages would.
    late,      ///< It may keep updates across a wait, and be opened again.
  };

  struct Room {
    std::span<std::byte> entries;
    std::byte* aside;  ///< For what the subclass keeps apart from them.
  };

  UpdateLog(TeamState& team, Pinnable& object, std::size_t length, Leaves leaves) noexcept
      : team_state_(team), length_(length), object_(object), leaves_(leaves) {}

  TeamState& team_state_;
  const std::size_t length_;

 private:
  friend struct LogCursor;
  friend class UpdateLogs;

  // These are called under the lock. The last two may send, and an exception ends the job.

  virtual Room room() noexcept = 0;
  /// Takes the updates from that place to the end, and may keep some.
  virtual void pass_on(std::size_t first, std::size_t logs_so_far) = 0;
  /// Sends those at these places, and all that have been kept.
  virtual void send_all(std::size_t first, std::size_t end) = 0;

  void spill();
  [[nodiscard]] std::size_t written() noexcept;
  void move_cursor(std::size_t place) noexcept;

  Pinnable& object_;
  const Leaves leaves_;

  std::atomic<bool> was_forced_{false};

  // Guards the rest. A NoSuspendScope holds it, so the compiler cannot check that.
  SpinLock lock_{LockRank::update_log};
  LogCursor* cursor_ = nullptr;  // while it is open
  std::size_t written_ = 0;      // while it is not
  bool is_listed_ = false;
  bool was_sent_ = false;
  std::size_t sent_ = 0;  // of the log
  std::size_t logs_ = 0;  // that have filled since all was sent
  // For the progress thread.
  std::size_t seen_ = 0;
  unsigned idle_ticks_ = 0;
  unsigned ticks_ = 0;
};

/// The open end of a log. It is in the owner's thread-local memory, as an append that had to load
/// its address first would take twice as long.
struct LogCursor {
  /// Calls `write` with the next entry. May wait for credit.
  template <class Entry, class Write>
  [[gnu::always_inline]] void append(Write write) {
    std::byte* const at = next.load(std::memory_order_relaxed);
    write(*reinterpret_cast<Entry*>(at));
    next.store(at + sizeof(Entry), std::memory_order_release);
    if (at + sizeof(Entry) == end) [[unlikely]] {
      log->spill();
    }
  }

  const Pinnable* object = nullptr;  ///< Null for a cursor that is free.
  const Handler* handler = nullptr;
  /// The owner releases each entry to the acquire of a thread that sends it.
  std::atomic<std::byte*> next{nullptr};
  std::byte* end = nullptr;
  std::byte* aside = nullptr;
  UpdateLog* log = nullptr;
};

/// Those of one thread. The free ones come last.
class LogCursors {
 public:
  static constexpr std::size_t most = 8;

  /// Null unless a log is open for those posts. Throws Error where the caller may not send.
  [[nodiscard, gnu::always_inline]] LogCursor* find(const Pinnable& object,
                                                    const Handler& handler) {
    if (current_no_suspend_scope != nullptr) [[unlikely]] {
      NoSuspendScope::check_send();
      // An operator that a log calls while it is being emptied sends plain messages.
      if (NoSuspendScope::forbids(LockRank::update_log)) return nullptr;
    }
    LogCursor& first = cursors_.front();
    // g++ does not let `[[likely]]` shape the caller's loop.
    // NOLINTBEGIN(readability-implicit-bool-conversion)
    if (__builtin_expect(first.object == &object && first.handler == &handler, 1)) return &first;
    if (__builtin_expect(first.object == nullptr, 1)) return nullptr;
// NOLINTEND(readability-implicit-bool-conversion)
#pragma GCC unroll 1
    for (LogCursor& cursor : cursors_) {
      if (cursor.object == nullptr) break;
      if (cursor.object == &object && cursor.handler == &handler) return &cursor;
    }
    return nullptr;
  }

  /// False on a thread that the user made, and in code that a log calls.
  [[nodiscard]] LAMELLAR_EXPORT bool has_room() const noexcept;

  /// Counts a post that was sent as a message. True when the caller should open a log that leaves
  /// promptly.
  [[nodiscard, gnu::always_inline]] bool count_post(const TeamState& team) noexcept {
    return ++posts_ == posts_before_log && end_count(team);
  }

 private:
  friend class UpdateLogs;

  /// These pay for opening a log. They also make the thread wait for credit, which it would not if
  /// others always sent its updates for it. A prime, so that posts to objects in turn get to each.
  static constexpr unsigned posts_before_log = 1021;

  [[nodiscard]] LAMELLAR_EXPORT bool end_count(const TeamState& team) noexcept;

  std::array<LogCursor, most> cursors_{};
  unsigned posts_ = 0;
};

LAMELLAR_EXPORT extern constinit thread_local LogCursors log_cursors
    [[gnu::tls_model("initial-exec")]];

}  // namespace lamellar::detail
