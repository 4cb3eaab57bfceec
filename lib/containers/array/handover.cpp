#include "lib/containers/array/handover.hpp"

#include <utility>

namespace lamellar::detail {

void Handover::leave(const Bucket& bucket) {
  constexpr std::size_t most_parcels = 16;
  StripeQueue& queue = queues_[bucket.stripes.first];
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

void Handover::collect(std::size_t task) {
  if (task >= size()) return;
  StripeQueue& queue = queues_[task];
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

}  // namespace lamellar::detail
