#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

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

  /// Safe in a signal handler. The message is lost if there is no room.
  void tell_at_once(const LivenessMessage& message) const noexcept;

  // For one thread.

  [[nodiscard]] pollfd events();
  /// Nothing once all that has arrived has been read.
  std::optional<LivenessMessage> receive();
  [[nodiscard]] bool is_closed() const noexcept { return closed_; }

  /// Does nothing to a neighbour on another host.
  void signal_neighbour(int number) const noexcept;

 private:
  const Pe pe_;
  const UniqueFd socket_;
  const CloseOnFork close_on_fork_{socket_.get()};

  ThreadMutex mutex_;
  std::string unsent_ LAMELLAR_GUARDED_BY(mutex_);

  std::array<char, sizeof(LivenessMessage)> partial_{};
  std::size_t received_ = 0;
  bool closed_ = false;
};

}  // namespace lamellar::detail
