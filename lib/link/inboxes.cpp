#include "lib/link/inboxes.hpp"

#include <utility>

#include "lib/support/failure.hpp"

namespace lamellar::detail {

// One batch of requests may cause several of replies, whose futures hold memory until they are
// read. But an endless chain of follow-ups must starve no request.
bool Inboxes::is_turn_of_requests() const noexcept {
  constexpr std::uint64_t most_follow_ups_in_a_row = 16;
  return queue_.inbox(Lane::follow_up).empty() || follow_ups_in_a_row_ >= most_follow_ups_in_a_row;
}

IntrusiveQueue<Batch>* Inboxes::next_inbox(bool accept_requests) noexcept {
  if (!queue_.inbox(Lane::control).empty()) return &queue_.inbox(Lane::control);
  IntrusiveQueue<Batch>& requests = queue_.inbox(Lane::request);
  IntrusiveQueue<Batch>& follow_ups = queue_.inbox(Lane::follow_up);
  if (accept_requests && !requests.empty() && is_turn_of_requests() &&
      !credit_.holds_requests_back())
    return &requests;
  return follow_ups.empty() ? nullptr : &follow_ups;
}

Batch* Inboxes::take(const Admission& admission) {
  if (has_deferred_runs() && queue_.inbox(Lane::control).empty()) [[unlikely]] {
    if (Batch* const batch = take_deferred(admission)) return batch;
  }
  while (IntrusiveQueue<Batch>* const inbox = next_inbox(admission.requests)) {
    Batch* const batch = inbox->pop_front();
    if (batch->lane == Lane::control) return batch;
    follow_ups_in_a_row_ = batch->lane == Lane::follow_up ? follow_ups_in_a_row_ + 1 : 0;
    if (batch->opened) return batch;
    if (has_deferred_runs() && defer_whole(*batch, admission)) continue;
    begin(*batch);
    return batch;
  }
  return nullptr;
}

/// Gives the sender its credit for a batch that is taken for the first time.
inline void Inboxes::begin(Batch& batch) noexcept {
  if (batch.lane == Lane::follow_up) credit_.brake_if_flooded();
  if (traffic_.detailed) traffic_.detail_received(batch.bytes);
  or_fail_in_network([&] { queue_.started(batch); });
}

[[gnu::noinline]] Batch* Inboxes::take_deferred(Admission admission) {
  admission.requests =
      admission.requests && is_turn_of_requests() && !credit_.holds_requests_back();
  auto found = deferred_.pop(admission);
  // A whole batch that waited for one reason may have to go on waiting for another.
  while (found && found->second.batch != nullptr && !found->second.batch->opened &&
         defer_whole(*found->second.batch, admission))
    found = deferred_.pop(admission);
  if (!found) return nullptr;
  review_brake();
  auto& [key, entry] = *found;
  if (key.lane == Lane::request) follow_ups_in_a_row_ = 0;
  if (entry.batch != nullptr) {
    if (!entry.batch->opened) begin(*entry.batch);
    return entry.batch;
  }
  Batch& batch = queue_.new_batch(entry.source, key.lane, 0);
  batch.copy = std::move(entry.bytes);
  batch.copied_by = key.runs;
  batch.bytes = batch.copy;
  batch.pins = std::move(entry.pins);
  return &batch;
}

/// False unless the batch has runs that are not admitted and that there is no room to copy.
[[gnu::noinline]] bool Inboxes::defer_whole(Batch& batch, const Admission& admission) {
  // A lock's holder may be waiting for a reply in this lane, so the brake has to do instead.
  if (admission.users && batch.lane == Lane::follow_up) return false;
  std::optional<RunFilter> refused;
  for_each_run(batch.bytes, [&](const RunHeader& run, Bytes /*body*/) {
    if (!refused) refused = admission.refusal_of(run);
  });
  if (!refused || !deferred_.is_full({batch.lane, *refused})) return false;
  deferred_.push_back({batch.lane, *refused}, {&batch});
  return true;
}

bool Inboxes::has(Admission admission) noexcept {
  admission.requests = admission.requests && !credit_.holds_requests_back();
  return next_inbox(admission.requests) != nullptr || deferred_.has(admission);
}

}  // namespace lamellar::detail
