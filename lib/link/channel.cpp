#include "lib/link/channel.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "lib/support/failure.hpp"

namespace lamellar::detail {

using namespace std::chrono_literals;

void write_payload(std::byte* at, std::size_t size, Payload payload) {
  Writer out(std::span(at, size));
  payload(out);
  if (message_size(out.size()) != message_size(size)) Writer::throw_unsteady();
}

Channel::Channel(const Config& config, Pe my_pe, std::size_t num_pes, MessageCounter& counter,
                 Heap& heap, Lamella& lamella, const Doorbell& doorbell)
    : budget_(config.buffer_budget),
      my_pe_(my_pe),
      counter_(counter),
      lamella_(lamella),
      doorbell_(doorbell),
      pool_(heap, lamella, budget_.spare),
      queue_(make_command_queue(lamella, pool_, num_pes, QueueParameters::from(config))),
      traffic_(num_pes, !config.stats.empty()),
      credit_(budget_, *queue_),
      inboxes_(*queue_, credit_, traffic_, budget_.deferred) {}

void Channel::unlock() noexcept {
  const bool backlog = queue_->must_retry() || !queue_->inbox(Lane::control).empty() ||
                       !queue_->inbox(Lane::follow_up).empty() ||
                       !queue_->inbox(Lane::request).empty();
  if (backlog != has_backlog()) backlog_.store(backlog, std::memory_order_relaxed);
  lock_.unlock();
}

void Channel::count_batch(Pe pe, Lane lane, Bytes batch) {
  LAMELLAR_ASSERT(!batch.empty() && batch.size() == run_aligned(batch.size()));
  TrafficStats::Peer& peer = traffic_.peers[pe];
  peer.bytes += batch.size();
  if (lane == Lane::control) return;
  if (traffic_.detailed) traffic_.detail_sent(batch);
  for_each_run(batch, [&](const RunHeader& run, Bytes /*body*/) {
    peer.messages += run.extent.messages();
    if (run.kind == RunKind::one_way || run.kind == RunKind::request) {
      peer.asked += run.extent.messages();
      counter_.count_sent(run.team, run.extent.messages());
    }
  });
}

void Channel::send(Pe pe, Lane lane, Bytes batch) noexcept {
  or_fail_in_network([&] {
    assert_held();
    count_batch(pe, lane, batch);
    queue_->send_copy(pe, lane, batch);
  });
}

void Channel::send(Pe pe, Lane lane, BufferPtr buffer, std::size_t size) noexcept {
  or_fail_in_network([&] {
    assert_held();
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
    const ScopedLock guard(*this);
    send(pe, lane, std::span(batch).first(size));
    return;
  }
  ScopedLock guard(*this);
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

void Channel::count_direct(Pe pe, std::size_t bytes) noexcept {
  const ScopedLock guard(*this);
  traffic_.peers[pe].bytes += bytes;
}

void Channel::put_notify(const PrivateBytes& bytes, Completion& completion,
                         const CompletionData& batch) noexcept {
  const ScopedLock guard(*this);
  or_fail_in_network([&] {
    assert_held();
    queue_->put_notify(bytes, completion, batch);
  });
}

void Channel::wait_for_credit(Pe pe, Lane lane) {
  Credit::WaitingSender self{{}, pe, lane};
  {
    const ScopedLock guard(*this);
    if (!credit_.congested(pe, lane)) return;
    credit_.add(self);
  }
  const WaitSite site("a send");
  self.waiter.wait();
}

bool Channel::poll() noexcept {
  if (!or_fail_in_network([this] {
        assert_held();
        return queue_->poll();
      }))
    return false;
  credit_.wake_senders();
  return true;
}

void Channel::consumed(Batch& batch) noexcept {
  or_fail_in_network([&] {
    assert_held();
    queue_->consumed(batch);
  });
}

void Channel::listen(const Admission& admission, Deadline deadline) {
  ScopedLock guard(*this);
  if (inboxes_.has(admission)) return;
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
  const ScopedLock guard(*this);
  return !credit_.is_braking() && !queue_->must_retry() && lamella_.drain();
}

void Channel::add_counters(Stats& stats) {
  const ScopedLock guard(*this);
  lamella_.add_counters(stats);
  queue_->add_counters(stats);
  for (const TrafficStats::Peer& peer : traffic_.peers) stats.messages_sent += peer.messages;
  stats.credit_waits += credit_.waits();
}

TrafficStats Channel::traffic() {
  const ScopedLock guard(*this);
  return traffic_;
}

void Channel::redirect_answer(Pe callee, Pe source) noexcept {
  const ScopedLock guard(*this);
  --traffic_.peers[callee].asked;
  ++traffic_.peers[source].asked;
}

}  // namespace lamellar::detail
