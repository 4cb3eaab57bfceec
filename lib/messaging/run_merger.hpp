#pragma once

#include <cstddef>
#include <vector>

#include "lib/link/batch.hpp"

namespace lamellar::detail {

/// Rewrites batches so that all messages of one team and handler share one header.
class RunMerger {
 public:
  /// The result is valid until the next call.
  Bytes merge(Bytes batch);

 private:
  struct Run {
    RunHeader header;
    Bytes body;
  };

  std::vector<Run> runs_;
  std::vector<std::byte> merged_;
};

}  // namespace lamellar::detail
