#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include <lamellar/pe.hpp>

#include "lib/support/forks.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// What travels in the liveness tree.
struct News {
  enum class Kind : std::uint32_t {
    // Between neighbours.
    beat,
    leaving,         ///< Up the tree, once a whole branch is.
    go,              ///< Down the tree, once all are leaving, and back as the answer.
    exiting,         ///< With the status `number`.
    crashing,        ///< By the signal `number`.
    throwing,        ///< Its World has failed to start.
    asks_to_report,  ///< Up the tree: `pe` is about to fail.
    // Passed on to all.
    failed,       ///< The reason has been printed. All exit with the status `number`.
    followed,     ///< The same from a PE that left the printing to another, and heard no more.
    may_report,   ///< `pe` was the first to ask.
    silent,       ///< `pe` has been, for `number` milliseconds.
    host_silent,  ///< The same for all PEs on the host of `pe`.
    heard,        ///< Those two no longer hold.
    host_heard,
    roll_call,  ///< `pe` waits in the collective `number` of `group`.
    absent,     ///< `pe` has not called it.
  };

  Kind kind = Kind::beat;
  std::uint32_t number = 0;
  std::uint64_t pe = 0;
  std::uint64_t group = 0;
  std::uint32_t is_stuck = 0;  ///< The PE that calls the roll has nothing else to do.
  std::uint32_t round = 0;     ///< Counts the roll calls for a group.
};

/// A socket to a neighbour in the tree. No call blocks, as the neighbour may be frozen.
class NewsLine {
 public:
  NewsLine(Pe pe, UniqueFd socket);

  [[nodiscard]] Pe pe() const noexcept { return pe_; }

  /// From any thread. What the socket has no room for is kept for `flush`.
  void tell(const News& news);
  void flush();

  /// Safe in a signal handler. The news is lost if there is no room.
  void tell_at_once(const News& news) const noexcept;

  // For one thread.

  [[nodiscard]] pollfd events();
  /// Nothing once all that has arrived has been read.
  std::optional<News> receive();
  [[nodiscard]] bool is_closed() const noexcept { return closed_; }

  /// Does nothing to a neighbour on another host.
  void signal_neighbour(int number) const noexcept;

 private:
  const Pe pe_;
  const UniqueFd socket_;
  const CloseOnFork close_on_fork_{socket_.get()};

  std::mutex mutex_;
  std::string unsent_;

  std::array<char, sizeof(News)> partial_{};
  std::size_t received_ = 0;
  bool closed_ = false;
};

}  // namespace lamellar::detail
