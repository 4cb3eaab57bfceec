// The Messenger's receiving side: which arrival a worker serves next.

#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {

[[gnu::always_inline]] inline bool Messenger::poll_lamella(Worker& worker, ThreadState& thread) {
  const bool has_moved = channel_.progress();
  return (channel_.may_have_work() && poll_channel(worker, thread, has_moved)) || has_moved;
}

// The fast path comes first, but never twice in a row.
bool Messenger::poll(Worker& worker) {
  ThreadState& thread = *threads_[worker.index()];
  if (thread.had_fast_path) {
    thread.had_fast_path = false;
    if (poll_lamella(worker, thread)) return true;
  }
  if (channel_.fast_path().has_batch() && poll_fast_path(worker, thread)) {
    thread.had_fast_path = true;
    return true;
  }
  return poll_lamella(worker, thread);
}

// A reply may end a wait, after which no handler should start. So replies come first, though not
// for ever, and a poll starts one request at most. The peers take turns.
[[gnu::noinline]] bool Messenger::poll_fast_path(Worker& worker, ThreadState& thread) {
  const std::span sources = channel_.fast_path().all();
  std::size_t asking = sources.size();
  bool has_replies = false;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!sources[i]->has_command()) continue;
    if (FastPath::next_lane(*sources[i]) != Lane::request) {
      has_replies |= serve_lone_reply(thread, *sources[i]);
    } else if (asking == sources.size() || (asking <= thread.last_asker && i > thread.last_asker)) {
      asking = i;
    }
  }
  thread.has_passed_request = asking != sources.size() && has_replies && !thread.has_passed_request;
  if (asking == sources.size() || thread.has_passed_request) {
    share_fast_path();
    return has_replies;
  }
  thread.last_asker = asking;
  return serve_lone_request(worker, thread, *sources[asking]) || has_replies;
}

[[gnu::always_inline]] inline bool Messenger::serve_lone_reply(ThreadState& thread,
                                                               FastboxPair& source) {
  LoneBatch batch;  // NOLINT(*-member-init): filled as used
  if (!FastPath::receive(source, Lane::follow_up, batch)) return false;
  channel_.note_received(batch);
  dispatcher_.run_lone_reply(thread, source.peer, batch.bytes());
  return true;
}

void Messenger::wait_for(Worker& worker, FutureState& future) {
  ThreadState& thread = *threads_[worker.index()];
  FastboxPair* const callee = thread.has_buffered() ? nullptr : thread.requests->take_lone_callee();
  if (callee == nullptr) return static_cast<void>(future.wait_until(never));
  if (spinner_.must_poll(worker, callee)) [[unlikely]] {
    return wait_in_place_of_spin(thread, future);
  }
  worker.count_poll();
  callee->prefetch_answer();
  if (!serve_lone_reply(thread, *callee) && await_reply(*callee, future))
    serve_lone_reply(thread, *callee);
  if (!future.ready()) return static_cast<void>(future.wait_until(never));
  if (thread.has_buffered()) flush(worker);  // what a continuation has sent
  share_fast_path();
}

/// If more has come than the reply, the next wait polls too.
[[gnu::noinline]] void Messenger::wait_in_place_of_spin(const ThreadState& thread,
                                                        FutureState& future) {
  const std::uint64_t before = thread.messages_received;
  future.wait_until(never);
  if (thread.messages_received - before > 1 || channel_.fast_path().has_batch())
    spinner_.poll_next_time();
}

/// True once the fastbox holds something. Two PEs may be asking each other, or a ring of them, so
/// unlike a barrier's spin this one ends as soon as there is something else to serve.
[[gnu::noinline]] bool Messenger::await_reply(const FastboxPair& callee,
                                              const FutureState& future) const noexcept {
  constexpr unsigned looks_per_arrivals = 4;
  if (spinner_.has_tasks()) return false;
  for (unsigned look = 0; look < spinner_.looks * looks_per_arrivals; ++look) {
    if (callee.has_command()) return true;
    if (look % looks_per_arrivals == 0 && (future.ready() || spinner_.has_arrivals())) break;
  }
  return callee.has_command();
}

inline bool Messenger::serve_lone_request(Worker& worker, ThreadState& thread,
                                          FastboxPair& source) {
  LoneBatch batch;  // NOLINT(*-member-init): filled as used
  if (!FastPath::receive(source, Lane::request, batch)) return false;
  if (const Admission admission = thread.admission(worker);
      !channel_.is_clear() || !admission.requests || admission.refusal_of(batch.run()))
      [[unlikely]] {
    channel_.put_off(source, batch);
    // One that has just gone to sleep saw it neither here nor there.
    if (!admission.requests) executor_.wake_one();
    poll_channel(worker, thread, false);
    return true;
  }
  share_fast_path();
  channel_.note_received(batch);
  dispatcher_.run_lone_request(worker, thread, source.peer, batch);
  return true;
}

/// Before the thread may be away for long. The look can cost a cache miss.
inline void Messenger::share_fast_path() noexcept {
  if (executor_.has_sleepers() && channel_.fast_path().has_batch()) executor_.wake_one();
}

[[gnu::noinline]] bool Messenger::poll_channel(Worker& worker, ThreadState& thread, bool must) {
  thread.has_served = true;
  const Admission admission = thread.admission(worker);
  // Idle workers must not queue up in front of a sender.
  if (!channel_.try_lock()) {
    if (!must && !channel_.has_backlog()) return false;
    channel_.lock();
  }
  ScopedLock lock(channel_, std::adopt_lock);
  while (Batch* spent = thread.spent.pop_front()) channel_.recycle(*spent);
  bool progress = channel_.poll();
  if (channel_.pool().has_slow_work()) [[unlikely]] {
    lock.unlock();
    channel_.do_slow_work();
    progress = true;
    lock.lock();
  }
  // Control batches come first and are short, so they do not use up the turn.
  while (Batch* batch = channel_.inboxes().take(admission)) {
    lock.unlock();
    const bool is_control = batch->lane == Lane::control;
    if (!is_control)
      channel_.has_backlog() ? static_cast<void>(executor_.wake_one()) : share_fast_path();
    dispatcher_.run(worker, thread, *batch);
    if (!is_control || !channel_.has_backlog()) return true;
    progress = true;
    lock.lock();
    channel_.recycle(*thread.spent.pop_front());
  }
  return progress;
}

void Messenger::poll_transport() {
  if (!channel_.progress() && !channel_.may_have_work()) return;
  {
    const ScopedLock lock(channel_);
    channel_.poll();
  }
  if (channel_.has_backlog()) executor_.wake_one();
}

}  // namespace lamellar::detail
