#include "lib/messaging/channel.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <utility>

#include "lib/messaging/activity.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

using namespace std::chrono_literals;

// A longer queue for one peer would add no throughput, and would leave the cache.
Budget::Budget(std::size_t total)
    : requests(total / 4),
      per_peer(std::min(total / 16, std::size_t{512} << 10)),
      follow_ups(total / 8),
      brake(total / 4),
      open(total / 4),
      spare(total / 8),
      transfers(total / 16),
      deferred(total / 8),
      locked(total / 2),
      tasks(total / 4) {}

void write_payload(std::byte* at, std::size_t size, Payload payload) {
  Writer out(std::span(at, size));
  payload(out);
  if (message_size(out.size()) != message_size(size)) Writer::throw_unsteady();
}

Channel::Channel(const Config& config, GroupTable& groups, Heap& heap, Lamella& lamella,
                 const Doorbell& doorbell)
    : budget_(config.buffer_budget),
      groups_(groups),
      lamella_(lamella),
      doorbell_(doorbell),
      pool_(heap, lamella, budget_.spare),
      queue_(
          make_command_queue(lamella, pool_, groups.world().size, QueueParameters::from(config))),
      ledger_(groups.world().size, !config.stats.empty()) {}

void Channel::unlock() noexcept {
  const bool backlog = queue_->must_retry() || !queue_->inbox(Lane::control).empty() ||
                       !queue_->inbox(Lane::follow_up).empty() ||
                       !queue_->inbox(Lane::request).empty();
  if (backlog != has_backlog()) backlog_.store(backlog, std::memory_order_relaxed);
  lock_.unlock();
}

void Channel::count_batch(Pe pe, Lane lane, Bytes batch) {
  Ledger::Peer& peer = ledger_.peers[pe];
  peer.bytes += batch.size();
  if (lane == Lane::control) return;
  if (ledger_.detailed) ledger_.detail_sent(batch);
  for_each_run(batch, [&](const RunHeader& run, Bytes /*body*/) {
    peer.messages += run.extent.messages();
    if (run.kind == RunKind::one_way || run.kind == RunKind::request) {
      peer.asked += run.extent.messages();
      Activity::start(groups_.find(run.group), run.extent.messages());
    }
  });
}

void Channel::send(Pe pe, Lane lane, Bytes batch) noexcept {
  or_fail_in_network([&] {
    count_batch(pe, lane, batch);
    queue_->send_copy(pe, lane, batch);
  });
}

void Channel::send(Pe pe, Lane lane, BufferPtr buffer, std::size_t size) noexcept {
  or_fail_in_network([&] {
    count_batch(pe, lane, {buffer->data(), size});
    queue_->send_buffer(pe, lane, std::move(buffer), size);
  });
}

void Channel::send_alone(Pe pe, Lane lane, const RunHeader& header, std::span<Pinnable* const> pins,
                         Payload payload) {
  const std::size_t body = header.extent.bytes();
  const std::size_t size = run_size(body) + pin_run_size(pins.size());
  const auto write = [&](std::byte* at) {
    std::memcpy(at, &header, sizeof header);
    write_payload(at + sizeof header, body, payload);
    write_pin_run(at + run_size(body), pins);
    for (Pinnable* object : pins) object->pin();
  };

  if (size <= max_command_payload) {
    std::array<std::byte, max_command_payload> batch;  // NOLINT(*-member-init): filled as used
    write(batch.data());
    const std::lock_guard guard(*this);
    send(pe, lane, std::span(batch).first(size));
    return;
  }
  std::unique_lock guard(*this);
  BufferPtr buffer = pool_.take(size);
  guard.unlock();
  try {
    write(buffer->data());
  } catch (...) {
    guard.lock();
    pool_.give_back(std::move(buffer));
    throw;
  }
  guard.lock();
  send(pe, lane, std::move(buffer), size);
}

void Channel::copy(Transfer::Direction direction, const PrivateBytes& bytes) noexcept {
  or_fail_in_network([&] { lamella_.copy(direction, bytes); });
}

void Channel::count_direct(Pe pe, std::size_t bytes) noexcept {
  const std::lock_guard guard(*this);
  ledger_.peers[pe].bytes += bytes;
}

void Channel::deposit(const PrivateBytes& bytes, Completion& completion,
                      const Note& batch) noexcept {
  const std::lock_guard guard(*this);
  or_fail_in_network([&] { queue_->deposit(bytes, completion, batch); });
}

bool Channel::congested(Pe pe, Lane lane) const noexcept {
  if (lane == Lane::follow_up) return holds_requests_back();
  return queue_->queued_bytes(pe, lane) > budget_.per_peer ||
         queue_->held_bytes(lane) > budget_.requests;
}

void Channel::wait_for_credit(Pe pe, Lane lane) {
  CreditWaiter self{{}, pe, lane};
  {
    const std::lock_guard guard(*this);
    if (!congested(pe, lane)) return;
    ++credit_waits_;
    credit_waiters_.push_back(&self);
  }
  const WaitSite site("a send");
  self.waiter.wait();
}

// A follow-up's handler cannot be held back, so what it sends to a slow PE would pile up here
// however far away the chain began. Every chain begins with a request, and those can wait.
void Channel::set_brake(bool on) {
  braking_ = on;
  or_fail_in_network([&] { queue_->send_brake(on); });
}

void Channel::review_brake() noexcept {
  const bool on = deferred_.has_too_many_follow_ups() ||
                  (braking_ && queue_->held_bytes(Lane::follow_up) > budget_.follow_ups);
  if (on != braking_) set_brake(on);
}

bool Channel::poll() noexcept {
  if (!or_fail_in_network([this] { return queue_->poll(); })) return false;
  if (braking_) review_brake();
  std::erase_if(credit_waiters_, [this](CreditWaiter* each) {
    if (congested(each->pe, each->lane)) return false;
    each->waiter.wake();
    return true;
  });
  return true;
}

// One batch of requests may cause several of replies, whose futures hold memory until they are
// read. But an endless chain of follow-ups must starve no request.
bool Channel::is_turn_of_requests() const noexcept {
  constexpr std::uint64_t most_follow_ups_in_a_row = 16;
  return queue_->inbox(Lane::follow_up).empty() || follow_ups_in_a_row_ >= most_follow_ups_in_a_row;
}

IntrusiveQueue<Batch>* Channel::next_inbox(bool accept_requests) noexcept {
  if (!queue_->inbox(Lane::control).empty()) return &queue_->inbox(Lane::control);
  IntrusiveQueue<Batch>& requests = queue_->inbox(Lane::request);
  IntrusiveQueue<Batch>& follow_ups = queue_->inbox(Lane::follow_up);
  if (accept_requests && !requests.empty() && is_turn_of_requests() && !holds_requests_back())
    return &requests;
  return follow_ups.empty() ? nullptr : &follow_ups;
}

Batch* Channel::take(const Admission& admission) {
  if (has_deferred_runs() && queue_->inbox(Lane::control).empty()) [[unlikely]] {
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

/// For a batch as it arrived, when it is first taken.
inline void Channel::begin(Batch& batch) noexcept {
  if (batch.lane == Lane::follow_up && !braking_ &&
      queue_->held_bytes(Lane::follow_up) > budget_.brake)
    set_brake(true);
  if (ledger_.detailed) ledger_.detail_received(batch.bytes);
  or_fail_in_network([&] { queue_->started(batch); });
}

Batch* Channel::take_deferred(Admission admission) {
  admission.requests = admission.requests && is_turn_of_requests() && !holds_requests_back();
  auto found = deferred_.pop(admission);
  if (!found) return nullptr;
  if (braking_) review_brake();
  auto& [key, entry] = *found;
  if (key.lane == Lane::request) follow_ups_in_a_row_ = 0;
  if (entry.batch != nullptr) {
    if (!entry.batch->opened) begin(*entry.batch);
    return entry.batch;
  }
  Batch& batch = queue_->new_batch(entry.source, key.lane, 0);
  batch.copy = std::move(entry.bytes);
  batch.copied_by = key.runs;
  batch.bytes = batch.copy;
  batch.pins = std::move(entry.pins);
  return &batch;
}

/// False unless the batch has runs that are not admitted and that there is no room to copy.
bool Channel::defer_whole(Batch& batch, const Admission& admission) {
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

void Channel::consumed(Batch& batch) noexcept {
  or_fail_in_network([&] { queue_->consumed(batch); });
}

void Channel::listen(Admission admission, Deadline deadline) {
  std::unique_lock guard(*this);
  admission.requests = admission.requests && !holds_requests_back();
  if (next_inbox(admission.requests) != nullptr || deferred_.has(admission)) return;
  const Lamella::Rest rest = or_fail_in_network([this] { return lamella_.arm(); });
  // Nothing rings when a full ring drains, or when requests that were held back may start.
  if (rest == Lamella::Rest::brief || queue_->must_retry() ||
      !queue_->inbox(Lane::request).empty() || has_deferred_runs()) {
    deadline = std::min(deadline, Clock::now() + 1ms);
  }
  if (rest != Lamella::Rest::none) {
    std::array<pollfd, 2> fds{{{doorbell_.fd(), POLLIN, 0}, {lamella_.descriptor(), POLLIN, 0}}};
    guard.unlock();
    poll_until(fds, deadline);
    if (fds[0].revents != 0) doorbell_.silence();
    guard.lock();
  }
  lamella_.disarm();
}

bool Channel::drain() {
  const std::lock_guard guard(*this);
  return !braking_ && !queue_->must_retry() && lamella_.drain();
}

void Channel::add_counters(Stats& stats) {
  const std::lock_guard guard(*this);
  lamella_.add_counters(stats);
  queue_->add_counters(stats);
  for (const Ledger::Peer& peer : ledger_.peers) stats.messages_sent += peer.messages;
  stats.credit_waits += credit_waits_;
}

Ledger Channel::ledger() {
  const std::lock_guard guard(*this);
  return ledger_;
}

void Channel::redirect_answer(Pe callee, Pe source) noexcept {
  const std::lock_guard guard(*this);
  --ledger_.peers[callee].asked;
  ++ledger_.peers[source].asked;
}

}  // namespace lamellar::detail
