#include "lib/messaging/messenger.hpp"

#include <lamellar/detail/messaging/threads.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

#include "lib/messaging/handler_run.hpp"
#include "lib/messaging/loop_wait.hpp"

namespace lamellar::detail {

constinit thread_local Outbox* current_outboxes = nullptr;
constinit thread_local const GridOutboxes* current_grid_outboxes = nullptr;
constinit thread_local std::size_t current_thread_index = users_thread;

std::size_t count_threads(const TeamState& team) noexcept {
  return team.attribute<Messenger>().executor().num_threads();
}

void catch_up(const TeamState& team) { team.attribute<Messenger>().catch_up(); }

void send_payload(TeamState& team, Pe pe, const Handler& handler, Payload payload) {
  team.attribute<Messenger>().send(pe, {team, handler, payload});
}

void check_receivers(const TeamState& team, std::span<const Pe> pes, Payload payload) {
  if (!team.attribute<Messenger>().teams().has_teams()) return;
  std::vector<Pinnable*> named;
  Writer measure(named);
  payload(measure);
  for (const Pinnable* object : named) {
    for (const Pe pe : pes) object->check_receiver(pe);
  }
}

bool handlers_share_callers_data(const TeamState& team) noexcept {
  return team.attribute<Messenger>().handlers_share_callers_data();
}

Messenger::Messenger(const Config& config, TeamTable& teams, Executor& executor, Channel& channel,
                     const Routes* routes)
    : config_(config),
      teams_(teams),
      executor_(executor),
      channel_(channel),
      activity_(executor.num_threads()),
      batching_(config, channel, activity_, routes, executor.num_threads()),
      dispatcher_(channel, activity_, teams, config.handler_thread == "main"),
      user_requests_(Batcher::make(batching_, Lane::request, executor.num_threads())) {
  teams.world().set_attribute(*this);
  executor.set_task_host(spawner_);
  for (std::size_t index = 0; index < executor.num_threads(); ++index) {
    threads_.push_back(std::make_unique<ThreadState>(batching_, index));
    threads_.back()->runs_users_handlers = index == 0 || !dispatcher_.only_on_main();
  }
}

bool Messenger::handlers_share_callers_data() const noexcept {
  if (!dispatcher_.only_on_main()) return false;
  const Worker* const worker = Worker::current();
  return worker != nullptr && worker->index() == 0 && NoSuspendScope::may_wait();
}

/// The calling thread's batcher if its message should go lone, and else null. It also makes the
/// thread's tables.
[[gnu::always_inline]] inline Batcher* Messenger::batcher_if_lone(Pe pe, const Handler& handler) {
  NoSuspendScope::check_send();
  if (current_thread_index == users_thread) return nullptr;
  ThreadState& thread = *threads_[current_thread_index];
  if (!thread.requests->has_tables()) [[unlikely]] {
    thread.make_tables();
  }
  if (thread.running != nullptr) {
    const bool is_lone = handler.kind == RunKind::reply && thread.running->claim_lone_reply() &&
                         !channel_.has_backlog() && thread.follow_ups->would_be_lone(handler);
    return is_lone ? thread.follow_ups.get() : nullptr;
  }
  const bool is_lone = handler.kind == RunKind::request && current_no_suspend_scope == nullptr &&
                       thread.requests->would_be_lone(handler) &&
                       !thread.requests->was_congested(pe);
  return is_lone ? thread.requests.get() : nullptr;
}

void Messenger::send(Pe pe, const Message& message) {
  send(pe, message, batcher_if_lone(pe, message.handler));
}

[[gnu::always_inline]] inline void Messenger::send(Pe pe, const Message& message, Batcher* lone) {
  lone != nullptr ? lone->send_lone(pe, message) : send_batched(pe, message);
  executor_.rouse_progress_thread();
}

[[gnu::always_inline]] inline void Messenger::send_plain(TeamState& team, Pe pe,
                                                         const Handler& handler,
                                                         const PlainMessage& message) {
  Batcher* const lone = batcher_if_lone(pe, handler);
  if (lone != nullptr && (handler.kind == RunKind::request
                              ? lone->try_send_lone<Lane::request>(team, pe, handler, message)
                              : lone->try_send_lone<Lane::follow_up>(team, pe, handler, message)))
    return executor_.rouse_progress_thread();
  send_as_payload(team, pe, handler, message, lone);
}

[[gnu::noinline]] void Messenger::send_as_payload(TeamState& team, Pe pe, const Handler& handler,
                                                  const PlainMessage& message, Batcher* lone) {
  const auto write = [&message](Writer& out) { out.write(message.room.data(), message.size); };
  send(pe, {team, handler, write}, lone);
}

void send_plain(TeamState& team, Pe pe, const Handler& handler, const PlainMessage& message) {
  team.attribute<Messenger>().send_plain(team, pe, handler, message);
}

void Messenger::send_batched(Pe pe, const Message& message) {
  Worker* const worker = Worker::current();
  if (worker == nullptr) return send_from_user_thread(pe, message);
  ThreadState& thread = *threads_[worker->index()];
  if (thread.running != nullptr) {
    send_from_handler(thread, pe, message);
  } else if (message.handler.kind == RunKind::reply) {
    // It never waits, as a queued bucket is answered under its array's lock.
    if (thread.follow_ups->append(pe, message)) poll_transport();
  } else if (current_no_suspend_scope != nullptr) {
    if (thread.requests->append(pe, message)) {
      thread.shipped_to.push_back(pe);
      pace_loop(thread);
    }
  } else {
    const bool waits_first = !handlers_share_callers_data();
    if (waits_first) wait_for_credit(*thread.requests, pe);
    // Without this a thread that only sends would never receive.
    if (thread.requests->append(pe, message)) worker->serve();
    if (!waits_first) wait_for_credit(*thread.requests, pe);
  }
}

void Messenger::catch_up() {
  Worker* const worker = Worker::current();
  if (worker == nullptr) return;
  ThreadState& thread = *threads_[worker->index()];
  if (current_no_suspend_scope != nullptr) return pace_loop(thread);
  if (!thread.postponed.empty()) thread.wait_for_postponed();
  if (thread.running != nullptr) {
    const Pe any = channel_.my_pe();  // that lane has one budget for all
    if (thread.running->lane() != Lane::request) return;
    while (thread.follow_ups->has_tables() && thread.follow_ups->recheck(any))
      channel_.wait_for_credit(any, Lane::follow_up);
    return;
  }
  if (thread.shipped_to.empty()) return;
  worker->serve();
  for (const Pe pe : std::exchange(thread.shipped_to, {})) wait_for_credit(*thread.requests, pe);
}

// Most calls of a loop's body send little, and are caught up with when they return.
void Messenger::pace_loop(ThreadState& thread) {
  constexpr std::size_t usual_batches = 8;
  Reservation* const entry = current_no_suspend_scope->reservation();
  if (entry == nullptr || thread.shipped_to.size() < usual_batches || entry->is_wanted) return;
  keeping_entry(*entry, [] { Worker::current()->serve(); });
  auto peers = std::exchange(thread.shipped_to, {});
  sleep_while(*entry, "a send", [&] {
    while (!peers.empty() && !thread.requests->recheck(peers.back())) peers.pop_back();
    return !peers.empty();
  });
  // Those that it gave up on are waited for once the call has returned.
  thread.shipped_to.insert(thread.shipped_to.end(), peers.begin(), peers.end());
}

LogCursor& Messenger::open(std::shared_ptr<UpdateLog> log, const Handler& handler) {
  LogCursor& cursor = logs_.open(std::move(log), handler, threads_[current_thread_index]->logs);
  executor_.rouse_progress_thread();
  return cursor;
}

void Messenger::close_logs() { logs_.close(threads_[current_thread_index]->logs, has_credit()); }

bool Messenger::is_in_handler() const noexcept {
  return threads_[current_thread_index]->running != nullptr;
}

bool Messenger::has_credit() {
  const ScopedLock lock(channel_);
  return !channel_.credit().congested(channel_.my_pe(), Lane::request);
}

// This thread cannot wait for credit. While there is none, the owners soon do.
void Messenger::send_stale_updates() {
  logs_.send_stale(has_credit());
  threads_[current_thread_index]->shipped_to.clear();
}

void Messenger::wait_for_room(const void* queue, const char* call, FunctionRef<bool()> is_full,
                              std::function<void()> wait) {
  const Worker* const worker = Worker::current();
  if (current_no_suspend_scope == nullptr || (worker == nullptr && NoSuspendScope::may_wait())) {
    const Contention contention(Contends::for_budget);
    return wait();
  }
  if (worker == nullptr || !NoSuspendScope::may_send()) return;
  ThreadState& thread = *threads_[worker->index()];
  Reservation* const entry = current_no_suspend_scope->reservation();
  if (entry != nullptr && !entry->is_wanted) {
    sleep_while(*entry, call, is_full);
    if (!entry->is_wanted) return;
  }
  // That leaves a visitor, whose run ends here, and a loop, which calls `catch_up`.
  const bool is_in_loop = NoSuspendScope::may_wait() || entry != nullptr;
  if (thread.running == nullptr && !is_in_loop) return;
  thread.postponed.try_emplace(queue, std::move(wait));
  if (thread.running != nullptr) thread.running->interrupt();
}

void Messenger::wait_for_credit(Batcher& batcher, Pe pe) {
  while (batcher.was_congested(pe) && batcher.recheck(pe))
    channel_.wait_for_credit(pe, batcher.lane());
}

// A follow-up's handler never waits for credit, so follow-ups always drain, and so the handler of
// a request may wait for them to.
void Messenger::send_from_handler(ThreadState& thread, Pe pe, const Message& message) {
  HandlerRun& run = *thread.running;
  const bool serves_request = run.lane() == Lane::request;
  // A reply may be written from its request's bytes, which a wait would give back.
  const bool waits = serves_request && message.handler.kind != RunKind::reply &&
                     current_no_suspend_scope == nullptr;
  const bool waits_first = waits && !handlers_share_callers_data();
  if (waits_first) wait_for_credit(*thread.follow_ups, pe);
  if (thread.follow_ups->append(pe, message)) {
    poll_transport();
    if (serves_request && thread.follow_ups->recheck(pe)) run.interrupt();
  }
  if (waits && !waits_first) wait_for_credit(*thread.follow_ups, pe);
}

[[gnu::noinline]] void Messenger::send_from_user_thread(Pe pe, const Message& message) {
  ScopedLock lock(user_mutex_);
  if (!user_requests_->has_tables()) user_requests_->make_tables();
  while (user_requests_->was_congested(pe) && NoSuspendScope::may_wait() &&
         user_requests_->recheck(pe)) {
    lock.unlock();
    channel_.wait_for_credit(pe, Lane::request);
    lock.lock();
  }
  user_requests_->append(pe, message);
  // Such a thread blocks in a wait without passing through the scheduler, which would flush.
  if (message.handler.kind != RunKind::one_way) user_requests_->flush();
}

void Messenger::send_control(const TeamState& team, Pe pe, ServiceId service, Payload payload) {
  std::vector<Pinnable*> pins;
  Writer measure(pins);
  payload(measure);
  for (const Pinnable* object : pins) object->check_receiver(pe);
  channel_.send_alone(pe, Lane::control, service_header(service, team.id, measure.size()), pins,
                      payload);
}

void Messenger::send_routed(Pe pe, Bytes batch) noexcept {
  const ScopedLock lock(channel_);
  channel_.send_routed(pe, batch);
  if (channel_.has_open_bundles()) executor_.rouse_progress_thread();
}

void Messenger::ship_all() {
  Worker* const worker = Worker::current();
  if (logs_.in_use()) [[unlikely]] {
    if (worker != nullptr) logs_.close(threads_[worker->index()]->logs, false);
    logs_.send_all();
  }
  if (worker != nullptr) flush(*worker);
  for (const auto& thread : threads_) {
    thread->requests->ship_copies(Batcher::Age::any);
    thread->follow_ups->ship_copies(Batcher::Age::any);
  }
  if (!user_requests_->in_use()) return;
  const ScopedLock lock(user_mutex_);
  user_requests_->flush();
}

void Messenger::attach(Worker& worker) {
  current_thread_index = worker.index();
  threads_[worker.index()]->requests->select();
}

void Messenger::detach(Worker& /*worker*/) {
  current_thread_index = users_thread;
  current_outboxes = nullptr;
  current_grid_outboxes = nullptr;
}

void Messenger::flush(Worker& worker) {
  ThreadState& thread = *threads_[worker.index()];
  if (!thread.logs.empty()) [[unlikely]] {
    // A thread that only serves would never catch up with these.
    const std::size_t shipped = thread.shipped_to.size();
    close_logs();
    thread.shipped_to.resize(shipped);
  }
  thread.follow_ups->flush();
  thread.requests->flush();
  // The progress thread also comes here after each tick, while busy workers fill the bundles.
  if (channel_.has_open_bundles() &&
      (std::exchange(thread.has_served, false) || worker.index() < executor_.options().workers))
    channel_.flush_bundles();
}

bool Messenger::tick() {
  spinner_.poll_next_time();
  // A network may have lost the wake-up of the worker that listens.
  if (executor_.has_sleepers() && channel_.progress()) interrupt();
  bool in_use = logs_.in_use();
  if (in_use) send_stale_updates();
  for (const auto& thread : threads_) {
    for (Batcher* batcher : {thread->requests.get(), thread->follow_ups.get()}) {
      batcher->ship_copies(Batcher::Age::stale);
      in_use |= batcher->in_use();
    }
  }
  if (user_requests_->in_use()) {
    in_use = true;
    if (user_mutex_.try_lock()) {
      const ScopedLock lock(user_mutex_, std::adopt_lock);
      user_requests_->flush();
    } else {
      user_requests_->ship_copies(Batcher::Age::stale);
    }
  }
  if (channel_.has_deferred_runs()) {
    in_use = true;
    ScopedLock lock(channel_);
    channel_.inboxes().review_deferred();
    lock.unlock();
    // Nothing else tells a sleeping thread that it may now start them.
    dispatcher_.only_on_main() ? executor_.wake_main() : static_cast<void>(executor_.wake_one());
  }
  if (channel_.has_open_bundles()) {
    in_use = true;
    channel_.tick_bundles();
  }
  if (!channel_.has_backlog() && !channel_.has_blocked_bundles()) return in_use;
  poll_transport();
  channel_.do_slow_work();
  return true;
}

void Messenger::listen(Worker& worker, Deadline deadline) {
  channel_.listen(threads_[worker.index()]->admission(worker), deadline);
}

std::uint64_t Messenger::count_runs(std::atomic<std::uint64_t> WorkCounter::* side) const noexcept {
  std::uint64_t count = 0;
  for (const auto& thread : threads_) count += thread->runs.*side;
  return count;
}

std::vector<Pe> Messenger::pes_that_owe_answers() const {
  const TrafficStats traffic = channel_.traffic();
  std::vector<Pe> pes;
  for (Pe pe = 0; pe < traffic.asked.size(); ++pe) {
    if (static_cast<std::int32_t>(traffic.asked[pe] - dispatcher_.answered(pe)) > 0)
      pes.push_back(pe);
  }
  return pes;
}

void Messenger::add_counters(Stats& stats) {
  channel_.add_counters(stats);
  for (const auto& thread : threads_) stats.messages_received += thread->messages_received;
}

}  // namespace lamellar::detail
