#include "lib/containers/array/stripes.hpp"

#include <bit>
#include <utility>

namespace lamellar::detail {

Stripes::Stripes(std::size_t count, std::size_t part_size, FunctionRef<void(const Bucket&)> deliver)
    : count_(count), deliver_(deliver) {
  constexpr std::size_t kept_bits = 10;
  finder_.shift = static_cast<std::uint32_t>(std::bit_width(part_size >> kept_bits));
  finder_.multiplier =
      static_cast<std::uint32_t>((count << 16) / ((part_size >> finder_.shift) + 1));
}

void Stripes::leave(std::size_t stripe, const Bucket& bucket) {
  constexpr std::size_t most_parcels = 16;
  StripeQueue& queue = queues_[stripe];
  ScopedLock lock(queue.lock);
  if (queue.parcels.size() >= most_parcels) {
    lock.unlock();
    return deliver_(bucket);
  }
  ForeignBucket parcel;
  if (!queue.spare.empty()) {
    parcel = std::move(queue.spare.back());
    queue.spare.pop_back();
  }
  lock.unlock();
  const Offsets& offsets = bucket.offsets;
  parcel.offsets.assign(offsets.data, offsets.data + offsets.count * offsets.width);
  parcel.origins.assign(bucket.origins.begin(), bucket.origins.end());
  parcel.bucket = bucket;
  parcel.bucket.offsets.data = parcel.offsets.data();
  parcel.bucket.origins = parcel.origins;
  lock.lock();
  queue.parcels.push_back(std::move(parcel));
}

void Stripes::collect(std::size_t task, std::size_t tasks) {
  for (std::size_t stripe = task; stripe < count_; stripe += tasks) {
    StripeQueue& queue = queues_[stripe];
    ScopedLock lock(queue.lock);
    while (!queue.parcels.empty()) {
      ForeignBucket parcel = std::move(queue.parcels.back());
      queue.parcels.pop_back();
      lock.unlock();
      deliver_(parcel.bucket);
      lock.lock();
      queue.spare.push_back(std::move(parcel));
    }
  }
}

}  // namespace lamellar::detail
