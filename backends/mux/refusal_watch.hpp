#pragma once

#include <optional>
#include <unordered_map>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Times how long a network has refused all calls for a peer. To the caller, one that cannot
/// connect looks like one that is busy: libfabric's RxM tries again for ever, and reports nothing.
class RefusalWatch {
 public:
  /// A peer that runs long handlers on all its threads refuses too, so the first word is a warning.
  static constexpr int timeouts_until_lost = 10;

  struct Verdict {
    Seconds waited;
    bool is_lost;
  };

  /// With a timeout of 0 it never gives a verdict.
  explicit RefusalWatch(Seconds timeout) : timeout_(timeout) {}

  void note_accepted(Pe pe) {
    if (!streaks_.empty()) streaks_.erase(pe);
  }

  /// Gives a verdict once after a timeout, and again when the peer counts as lost.
  std::optional<Verdict> note_refused(Pe pe, Deadline now);

 private:
  struct Streak {
    Deadline last;
    Seconds length{};
  };

  const Seconds timeout_;
  std::unordered_map<Pe, Streak> streaks_;
};

}  // namespace lamellar::detail
