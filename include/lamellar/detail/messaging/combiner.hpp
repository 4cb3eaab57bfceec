#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

namespace lamellar::detail {

/// One thread's updates to one object, which are kept for a while in the hope of others that they
/// can be combined with. A subclass knows their types.
///
/// The owner appends them to a log with no lock, and passes each full log through a cache. Any
/// thread may send what the cache holds and what the log has published, so none waits for the owner
/// to come back.
class LAMELLAR_EXPORT Combiner {
 public:
  Combiner(const Combiner&) = delete;
  Combiner& operator=(const Combiner&) = delete;
  virtual ~Combiner() = default;

 protected:
  static constexpr std::size_t log_size = 512;

  /// `object` owns this, and is pinned while there is anything to send.
  Combiner(TeamState& team, Pinnable& object) noexcept : team_state_(team), object_(object) {}

  /// For the owner: calls `write` with a place in the log. May wait for credit.
  template <class Write>
  [[gnu::always_inline]] void append(Write write) {
    if (!is_open_) [[unlikely]] {
      open();
    }
    const std::size_t at = written_.load(std::memory_order_relaxed);
    write(at);
    written_.store(at + 1, std::memory_order_release);
    if (at + 1 == log_size) [[unlikely]] {
      spill();
    }
  }

  TeamState& team_state_;

 private:
  friend class Combiners;

  // These are called under the lock, and may send. An exception ends the job.

  /// Passes the log, from that place to its end, through the cache.
  virtual void combine(std::size_t first, std::size_t logs_so_far) = 0;
  /// Sends those places of the log and all that the cache holds, and frees the cache.
  virtual void send_all(std::size_t first, std::size_t end) = 0;

  void open();
  void spill();

  Pinnable& object_;
  /// The owner releases each entry to the acquire of a thread that sends it.
  std::atomic<std::size_t> written_{0};
  bool is_open_ = false;  // the owner may append; only it changes this, under the lock

  // Guards the rest. A NoSuspendScope holds it, so the compiler cannot check that.
  SpinLock lock_{LockRank::combiner};
  bool is_listed_ = false;
  std::size_t sent_ = 0;  // of the log
  std::size_t logs_ = 0;  // that have filled since all was sent
  // For the progress thread.
  std::size_t seen_ = 0;
  unsigned idle_ticks_ = 0;
  unsigned ticks_ = 0;
};

}  // namespace lamellar::detail
