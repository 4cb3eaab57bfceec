#pragma once

#include <optional>
#include <string>

#include "lib/support/posix.hpp"
#include "tools/run/verdict.hpp"

namespace lamellar::run {

struct PeerMessage {
  std::size_t restarts = 0;  ///< The attempt that it is about.
  Trouble trouble = Trouble::none;
  std::optional<Report> report{};  ///< To the leader.
  std::optional<Plan> plan{};      ///< From it.

  template <class Archive>
  void serialize(Archive& archive) {
    archive(restarts, trouble, report, plan);
  }
};

/// A TCP connection to another launcher. The kernels keep it alive, so it closes when the other
/// host has been out of reach for `timeout`, but not when a launcher waits for its output to drain.
class PeerLink {
 public:
  /// A timeout of 0 is none.
  PeerLink(detail::UniqueFd socket, detail::Seconds timeout);

  void send(const PeerMessage& message);
  /// Nothing once all that has arrived has been read.
  std::optional<PeerMessage> receive();

  [[nodiscard]] bool is_closed() const noexcept { return !socket_; }
  [[nodiscard]] pollfd readable() const noexcept { return {socket_.get(), POLLIN, 0}; }

 private:
  detail::UniqueFd socket_;
  std::string unread_;
};

}  // namespace lamellar::run
