#pragma once

#include "executor/stall_watch.hpp"
#include "lib/diagnostics/straggler_probe.hpp"

namespace lamellar::detail {

/// Says, while it lives, what each long wait is for and whom it may be waiting on.
class StallReport final : private StallObserver {
 public:
  StallReport(Seconds timeout, const Liveness& liveness, StragglerProbe& probe,
              const Messenger& messenger);
  StallReport(const StallReport&) = delete;
  StallReport& operator=(const StallReport&) = delete;
  ~StallReport();

 private:
  void on_stalls(std::span<const Stall> stalls) override;

  const Liveness& liveness_;
  StragglerProbe& straggler_probe_;
  const Messenger& messenger_;
};

}  // namespace lamellar::detail
