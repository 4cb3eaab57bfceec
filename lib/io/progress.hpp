#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <thread>

#include <lamellar/detail/messaging/team_state.hpp>

namespace lamellar::detail {

/// While it lives, and once that has been a few seconds, a line on PE 0's standard error shows how
/// far a read or a save has got. It does nothing on other PEs, or if that is no terminal. The
/// shares are equal, so PE 0's own stands for all, and no message is sent.
class Progress {
 public:
  /// `total` is in any unit. If it is 0, the unit is bytes and the total is not known.
  Progress(const TeamState& team, std::string_view verb, std::string_view name,
           std::uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(std::uint64_t amount) noexcept {
    done_.fetch_add(amount, std::memory_order_relaxed);
  }

 private:
  void show(const std::stop_token& stop, const std::string& title) const;

  const std::uint64_t total_;
  std::atomic<std::uint64_t> done_{0};
  std::jthread thread_;  // of its own, as the caller may be in a read, or in the program's code
};

}  // namespace lamellar::detail
