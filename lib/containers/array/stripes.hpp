#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/containers/array/bucketing.hpp"

namespace lamellar::detail {

/// Divides this PE's part among the tasks that share a batch. Each applies what falls in its own
/// stripe, so that the elements stay in one core's cache, and leaves the rest here for the others.
class Stripes {
 public:
  /// The part must have fewer than 2^31 elements.
  Stripes(std::size_t count, std::size_t part_size, FunctionRef<void(const Bucket&)> deliver);

  [[nodiscard]] std::size_t size() const noexcept { return count_; }

  /// Gives the stripe of an offset, in a form that vector instructions have.
  struct Finder {
    std::uint32_t shift;
    std::uint32_t multiplier;

    std::uint32_t operator()(std::uint32_t offset) const noexcept {
      return (offset >> shift) * multiplier >> 16;
    }
  };
  [[nodiscard]] Finder finder() const noexcept { return finder_; }

  /// Keeps a copy of a bucket for the task of its stripe, or delivers it if that task lags.
  void leave(std::size_t stripe, const Bucket& bucket);

  /// Delivers what has been left for one of that many tasks, which take the stripes in turn.
  void collect(std::size_t task, std::size_t tasks);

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

  const std::size_t count_;
  const FunctionRef<void(const Bucket&)> deliver_;
  Finder finder_{};
  std::array<StripeQueue, StripedLock::most_stripes> queues_;
};

}  // namespace lamellar::detail
