#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>

#include <lamellar/detail/support/locks.hpp>
#include <lamellar/pe.hpp>

#include "lib/support/forks.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// What travels in the liveness tree.
struct LivenessMessage {
  enum class Kind : std::uint32_t {
    // Between neighbours.
    beat,
    leaving,         ///< Goes up the tree once a whole branch is leaving.
    go,              ///< Down the tree, once all are leaving, and back as the answer.
    exiting,         ///< The sender exits with the status `number`.
    crashing,        ///< The sender dies of the signal `number`.
    throwing,        ///< Its World has failed to start.
    asks_to_report,  ///< Up the tree: `pe` is about to fail.
    // Passed on to all.
    failed,       ///< The reason has been printed. All exit with the status `number`.
    followed,     ///< The same from a PE that left the printing to another, and heard no more.
    may_report,   ///< `pe` was the first to ask.
    silent,       ///< `pe` has been silent for `number` milliseconds.
    host_silent,  ///< The same for all PEs on the host of `pe`.
    heard,        ///< `pe`, which was reported silent, has been heard again.
    host_heard,
    probe,   ///< `pe` waits in the collective `number` of `team`.
    absent,  ///< `pe` has not called it.
  };

  Kind kind = Kind::beat;
  std::uint32_t number = 0;
  std::uint64_t pe = 0;
  std::uint64_t team = 0;
  std::uint32_t is_stuck = 0;  ///< The PE that calls the roll has nothing else to do.
  std::uint32_t round = 0;     ///< Counts the straggler probes for a team.
};

/// A socket to a neighbour in the tree. No call blocks, as the neighbour may be frozen.
class LivenessLink {
 public:
  LivenessLink(Pe pe, UniqueFd socket);

  [[nodiscard]] Pe pe() const noexcept { return pe_; }

  /// From any thread. What the socket has no room for is kept for `flush`.
  void tell(const LivenessMessage& message);
  void flush();

  /// Safe in a signal handler. The message passes those that are kept, and is lost if there is no
  /// room.
  void tell_at_once(const LivenessMessage& message) const noexcept;

  // For one thread.

  [[nodiscard]] pollfd events();
  /// Nothing once all that has arrived has been read.
  std::optional<LivenessMessage> receive();
  [[nodiscard]] bool is_closed() const noexcept { return closed_; }

  /// Does nothing to a neighbour on another host.
  void signal_neighbour(int number) const noexcept;

 private:
  using Record = std::array<char, sizeof(LivenessMessage)>;

  /// Ends the record that has begun, and then begins the message if there is one. False if it could
  /// not. Safe in a signal handler.
  bool write(const LivenessMessage* message) const noexcept;
  bool send_rest() const noexcept;

  const Pe pe_;
  const UniqueFd socket_;
  const CloseOnFork close_on_fork_{socket_.get()};

  ThreadMutex mutex_;
  std::deque<LivenessMessage> unsent_ LAMELLAR_GUARDED_BY(mutex_);

  // TCP may take part of a record. The flag admits one writer, as a signal handler can take no
  // lock.
  mutable std::atomic<bool> is_writing_{false};
  mutable Record begun_{};
  mutable std::atomic<std::size_t> rest_{0};  // of `begun_`

  Record partial_{};
  std::size_t received_ = 0;
  bool closed_ = false;
};

}  // namespace lamellar::detail
