#include "lib/link/channel.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/error.hpp>

#include "executor/worker.hpp"
#include "lib/link/parcel.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

using namespace std::chrono_literals;

Channel::Channel(const Config& config, Pe my_pe, const Grid& grid, MessageCounter& counter,
                 Heap& heap, Lamella& lamella, const Doorbell& doorbell)
    : budget_(config.buffer_budget),
      my_pe_(my_pe),
      grid_(grid),
      counter_(counter),
      lamella_(lamella),
      fast_path_(
          QueueParameters::from(config).eager ? lamella.fastboxes(FastboxUse::calls) : nullptr,
          grid.num_pes()),
      is_detailed_(!config.stats.empty()),
      doorbell_(doorbell),
      pool_(heap, lamella, budget_.spare),
      queue_(
          make_command_queue(lamella, pool_, my_pe, grid.num_pes(), QueueParameters::from(config))),
      forwarder_(config.routing == "grid"
                     ? std::make_unique<Forwarder>(grid, my_pe, budget_, *queue_, pool_)
                     : nullptr),
      traffic_(grid.num_pes(), is_detailed_),
      credit_(budget_, *queue_, forwarder_ ? &grid : nullptr, my_pe),
      inboxes_(*queue_, credit_, traffic_, budget_.deferred) {}

void Channel::unlock() noexcept {
  const bool backlog = queue_->must_retry() || !queue_->inbox(Lane::control).empty() ||
                       !queue_->inbox(Lane::follow_up).empty() ||
                       !queue_->inbox(Lane::request).empty() || !queue_->to_forward().empty() ||
                       pool_.has_slow_work();
  if (backlog != has_backlog()) backlog_.store(backlog, std::memory_order_relaxed);
  const bool holds_back = credit_.holds_requests_back();
  if (holds_back != holds_requests_back_.load(std::memory_order_relaxed))
    holds_requests_back_.store(holds_back, std::memory_order_relaxed);
  causality::after_receiving();
  lock_.unlock();
  if (has_network_) or_fail_in_network([this] { lamella_.flush(); });
}

bool Channel::progress_network() noexcept {
  return or_fail_in_network([this] { return lamella_.progress(); });
}

void Channel::put_off(FastboxPair& source, const LoneBatch& request) {
  source.begin_put_off();
  const ScopedLock guard(*this);
  queue_->receive_copy(source.peer, Lane::request, request.bytes()).fastbox = &source;
}

void Channel::detail_sent(Pe pe, Bytes batch) {
  const ScopedLock guard(*this);
  traffic_.detail_size(batch.size());
  traffic_.detail_sent(pe, batch);
}

void Channel::detail_received(Bytes batch) {
  const ScopedLock guard(*this);
  traffic_.detail_received(batch);
}

[[gnu::always_inline]] inline void Channel::count_batch(Pe pe, Lane lane, Bytes batch) {
  LAMELLAR_ASSERT(!batch.empty() && batch.size() == run_aligned(batch.size()));
  if (traffic_.detailed && lane != Lane::control) traffic_.detail_size(batch.size());
  count_parcel(pe, lane, batch);
}

[[gnu::always_inline]] inline void Channel::count_parcel(Pe pe, Lane lane, Bytes runs) {
  traffic_.count_bytes(pe, runs.size());
  if (lane == Lane::control) return;
  if (traffic_.detailed) traffic_.detail_sent(pe, runs);
  for_each_run(runs, [&](const RunHeader& run, Bytes /*body*/) {
    assert_held();
    traffic_.messages += run.extent.messages();
    if (run.kind == RunKind::one_way || run.kind == RunKind::request) {
      traffic_.asked[pe] += static_cast<std::uint32_t>(run.extent.messages());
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

void Channel::send(Pe pe, VirtualChannel channel, Draft& draft) noexcept {
  or_fail_in_network([&] {
    assert_held();
    const Bytes bytes(draft.data(), draft.size_);
    if (channel.hop == Hop::direct) {
      count_batch(pe, channel.lane, bytes);
    } else {
      if (traffic_.detailed) traffic_.detail_size(bytes.size());
      for_each_parcel(bytes, [&](Pe destination, Bytes runs) {
        assert_held();
        count_parcel(destination, channel.lane, runs);
      });
    }
    if (!draft.buffer_) return queue_->send_copy(pe, channel, bytes);
    queue_->send_buffer(pe, channel, std::move(draft.buffer_), bytes.size());
  });
}

void Channel::send_routed(Pe pe, Bytes batch) noexcept {
  if (!forwarder_ || pe == my_pe_) return send(pe, Lane::control, batch);
  or_fail_in_network([&] {
    assert_held();
    traffic_.count_bytes(pe, batch.size());
    forwarder_->send_control(pe, batch);
  });
}

[[gnu::noinline]] void Channel::flush_bundles() noexcept {
  or_fail_in_network([this] {
    const ScopedLock guard(*this);
    forwarder_->flush();
  });
}

void Channel::tick_bundles() noexcept {
  or_fail_in_network([this] {
    const ScopedLock guard(*this);
    forwarder_->tick();
  });
}

bool Channel::send_alone(Pe pe, Lane lane, const RunHeader& header, std::span<Pinnable* const> pins,
                         Payload payload) {
  const std::size_t size = run_size(header.extent.bytes()) + pin_run_size(pins.size());
  Draft batch = draft(size, lane != Lane::request);
  try {
    write_alone(batch.data(), header, pins, payload);
  } catch (...) {
    const ScopedLock guard(*this);
    if (batch.buffer_) pool_.give_back(std::move(batch.buffer_));
    throw;
  }
  const ScopedLock guard(*this);
  send(pe, lane, batch);
  return lane != Lane::control && credit_.congested(pe, lane);
}

BufferPtr Channel::take_buffer(std::size_t size, bool may_hold_locks) {
  ScopedLock guard(*this);
  // A full heap may need the room of those that wait to be freed.
  BufferPtr buffer = pool_.has_slow_work() ? pool_.take(size) : pool_.reuse(size);
  guard.unlock();
  const auto make = [this, size]() LAMELLAR_NO_THREAD_SAFETY_ANALYSIS { return pool_.make(size); };
  if (!buffer) buffer = make();
  if (!buffer->segment && !may_hold_locks && current_no_suspend_scope == nullptr) {
    // A thread of the program's holds only a mutex, for the buffers that it shares.
    LAMELLAR_ASSERT(held_locks::empty() || Worker::current() == nullptr);
    buffer->segment = lamella_.expose(buffer->block);
  }
  return buffer;
}

[[gnu::noinline]] void Channel::do_slow_work() noexcept {
  ScopedLock guard(*this);
  BufferPool::SlowWork work = pool_.take_slow_work();
  guard.unlock();
  or_fail([&] { work.perform(lamella_); });
  guard.lock();
  or_fail_in_network([&] { work.finish(); });
  credit_.wake_senders();
}

void Channel::count_direct(Pe pe, std::size_t bytes) noexcept {
  const ScopedLock guard(*this);
  traffic_.count_bytes(pe, bytes);
}

void Channel::put_notify(const PrivateBytes& bytes, Completion& completion,
                         const CompletionData& batch) noexcept {
  const ScopedLock guard(*this);
  or_fail_in_network([&] {
    assert_held();
    queue_->put_notify(bytes, completion, batch);
  });
}

void Channel::cache_registration(std::span<std::byte> bytes, Transfer::Direction direction,
                                 Completion& completion) noexcept {
  const auto register_once = [=](Lamella& lamella) {
    try {
      lamella.register_local(bytes, direction);
    } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): its pieces are tried in turn
    }
  };
  const ScopedLock guard(*this);
  or_fail([&] {
    assert_held();
    pool_.put_off(register_once, [&completion] { completion.on_complete(); });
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

[[gnu::noinline]] bool Channel::forward() {
  return forwarder_->forward([this](FunctionRef<void()> work) LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    unlock();
    or_fail(work);
    lock();
  });
}

bool Channel::poll() noexcept {
  if (!or_fail_in_network([this] {
        assert_held();
        const bool any = queue_->poll();
        return (forwarder_ && forward()) || any;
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
  // The progress thread looks for lost wake-ups more often, unless a handler holds it. An idle PE
  // checks that its link is up no more often than this.
  constexpr auto longest_light_rest = 500ms;
  while (true) {
    or_fail_in_network([this] { lamella_.prepare_to_arm(); });
    ScopedLock guard(*this);
    if (inboxes_.has(admission) || !queue_->to_forward().empty() || pool_.has_slow_work())
      return lamella_.disarm();
    const Lamella::Rest rest = or_fail_in_network([this] { return lamella_.arm(); });
    // Nothing rings when a full ring drains, or when requests that were held back may start.
    if (rest == Lamella::Rest::brief || queue_->must_retry() ||
        !queue_->inbox(Lane::request).empty() || has_deferred_runs() || has_blocked_bundles()) {
      deadline = std::min(deadline, Clock::now() + 1ms);
    }
    if (rest == Lamella::Rest::none) return lamella_.disarm();
    const Deadline end = rest == Lamella::Rest::light
                             ? std::min(deadline, Clock::now() + longest_light_rest)
                             : deadline;
    const auto [first, second] = lamella_.descriptors();
    std::array<pollfd, 3> fds{
        {{doorbell_.fd(), POLLIN, 0}, {first, POLLIN, 0}, {second, POLLIN, 0}}};
    guard.unlock();
    const bool is_woken = poll_until(fds, end);
    if (fds[0].revents != 0) doorbell_.silence();
    const bool is_over = is_woken || end == deadline;
    const bool has_moved = !is_over && progress();
    guard.lock();
    lamella_.disarm();
    // Back in its loop the worker would spin, and keep the progress thread ticking.
    if (is_over || poll() || has_moved) return;
  }
}

bool Channel::drain() {
  const ScopedLock guard(*this);
  queue_->end_braking();
  return !queue_->must_retry() && !pool_.has_slow_work() && lamella_.drain();
}

void Channel::add_counters(Stats& stats) {
  const ScopedLock guard(*this);
  lamella_.add_counters(stats);
  queue_->add_counters(stats);
  stats.messages_sent += traffic_.messages;
  if (forwarder_) stats.forwarded_bytes += forwarder_->forwarded_bytes();
  stats.credit_waits += credit_.waits();
  if (fastboxes_ == nullptr) return;
  const auto add = [&](const FastboxPair& pair) {
    const std::uint64_t batches = pair.commands_sent();
    stats.batches_sent += batches;
    stats.eager_batches += batches;
    stats.bytes_sent += pair.bytes_sent();
    return batches;
  };
  for (const FastboxPair* steps : fastboxes_->all()) {
    const FastboxPair* const calls = fast_path_.find(steps->peer);
    const std::uint64_t messages = calls != nullptr ? add(*calls) : 0;
    stats.messages_sent += messages;
    if (add(*steps) + messages != 0 && !queue_->has_contacted(steps->peer)) ++stats.peers_contacted;
  }
}

TrafficStats Channel::traffic() {
  const ScopedLock guard(*this);
  TrafficStats traffic = traffic_;
  if (fastboxes_ == nullptr) return traffic;
  for (const FastboxPair* pair : fastboxes_->all())
    traffic.count_bytes(pair->peer, pair->bytes_sent());
  for (const FastboxPair* pair : fast_path_.all()) {
    traffic.count_bytes(pair->peer, pair->bytes_sent());
    traffic.messages += pair->commands_sent();
    traffic.asked[pair->peer] += fast_path_.asked(*pair);
  }
  return traffic;
}

void Channel::redirect_answer(Pe callee, Pe source) noexcept {
  const ScopedLock guard(*this);
  --traffic_.asked[callee];
  ++traffic_.asked[source];
}

}  // namespace lamellar::detail
