#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/containers/array/bucketing.hpp"

namespace lamellar::detail {

/// Deals the stripes of this PE's part to the few tasks that share a batch. Each applies what falls
/// in its own, so that the elements stay in one core's cache, and leaves the rest here.
class Handover {
 public:
  /// `takers` is a power of two, and at most the number of stripes.
  Handover(std::size_t takers, FunctionRef<void(const Bucket&)> deliver)
      : deliver_(deliver), queues_(takers) {}

  [[nodiscard]] std::size_t size() const noexcept { return queues_.size(); }

  /// Keeps a copy of a bucket for the task of its stripes, or delivers it if that task lags.
  void leave(const Bucket& bucket);

  /// Delivers what has been left for a task.
  void collect(std::size_t task);

 private:
  struct ForeignBucket {
    Bucket bucket;
    std::vector<std::byte> offsets;
    std::vector<std::uint32_t> origins;
  };

  struct alignas(64) StripeQueue {
    SpinLock lock;
    std::vector<ForeignBucket> parcels LAMELLAR_GUARDED_BY(lock);
    std::vector<ForeignBucket> spare LAMELLAR_GUARDED_BY(lock);
  };

  const FunctionRef<void(const Bucket&)> deliver_;
  std::vector<StripeQueue> queues_;
};

}  // namespace lamellar::detail
