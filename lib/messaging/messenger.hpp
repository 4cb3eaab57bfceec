#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <lamellar/detail/support/locks.hpp>

#include "executor/executor.hpp"
#include "lib/messaging/batcher.hpp"
#include "lib/messaging/dispatcher.hpp"
#include "lib/messaging/spawner.hpp"
#include "lib/messaging/spinner.hpp"

namespace lamellar::detail {

/// One PE's messaging: joins each thread's batchers and the dispatcher to the executor.
class Messenger final : public Poller {
 public:
  static constexpr std::size_t team_attribute = 0;

  /// `routes` is null unless messages take the grid.
  Messenger(const Config& config, TeamTable& teams, Executor& executor, Channel& channel,
            const Routes* routes);

  /// From any thread. `pe` is a world PE. May wait for credit, and run other handlers meanwhile.
  void send(Pe pe, const Message& message);

  /// Serves messages and waits for credit, as the sends in a NoSuspendScope would have. It does as
  /// much of that as the caller's own scope allows.
  void catch_up();

  // For the thread that owns the logs.
  LogCursor& open(std::shared_ptr<UpdateLog> log, const Handler& handler);
  void close_logs();
  [[nodiscard]] bool is_in_handler() const noexcept;

  /// For a caller that has found a queue over its budget: calls `wait`. The body of a `for_each`
  /// sleeps while `is_full` instead, in a wait that `call` names. Under another lock, and once a
  /// visit wants the loop's entry, `wait` is postponed until the visitor or the body has returned.
  void wait_for_room(const void* queue, const char* call, FunctionRef<bool()> is_full,
                     std::function<void()> wait);

  /// See the function of this name in outbox.hpp.
  [[nodiscard]] bool handlers_share_callers_data() const noexcept;

  /// From any thread, at once and without waiting.
  void send_control(const TeamState& team, Pe pe, ServiceId service, Payload payload);

  /// The same for a batch with no pins, which may wait a moment to share a bundle on the grid.
  void send_routed(Pe pe, Bytes batch) noexcept;

  /// Ships every message that any thread has buffered, or keeps in a log.
  void flush_all() {
    if (logs_.in_use() || batching_.any_in_use() || channel_.has_open_bundles()) ship_all();
  }
  /// After that, from `main`, which is about to spin in place of a wait.
  void note_spin() noexcept { threads_.front()->requests->note_wait(); }

  [[nodiscard]] const Config& config() const noexcept { return config_; }
  [[nodiscard]] Activity& activity() noexcept { return activity_; }
  [[nodiscard]] Spawner& spawner() noexcept { return spawner_; }
  [[nodiscard]] Spinner& spinner() noexcept { return spinner_; }
  [[nodiscard]] Channel& channel() const noexcept { return channel_; }
  [[nodiscard]] Dispatcher& dispatcher() noexcept { return dispatcher_; }
  [[nodiscard]] Executor& executor() const noexcept { return executor_; }
  [[nodiscard]] TeamTable& teams() const noexcept { return teams_; }

  /// The sum of one side of the threads' counters of runs.
  [[nodiscard]] std::uint64_t count_runs(
      std::atomic<std::uint64_t> WorkCounter::* side) const noexcept;
  void add_counters(Stats& stats);
  /// The memory of all open buffers.
  [[nodiscard]] std::size_t open_bytes() const {
    const ScopedLock lock(channel_);
    return batching_.budget.held();
  }

  /// The PEs that have yet to finish messages from this one.
  [[nodiscard]] std::vector<Pe> pes_that_owe_answers() const;

  void attach(Worker& worker) override;
  void detach(Worker& worker) override;
  bool poll(Worker& worker) override;
  void wait_for(Worker& worker, FutureState& future) override;
  void flush(Worker& worker) override;
  void flush_follow_ups(Worker& worker) override { threads_[worker.index()]->follow_ups->flush(); }
  bool tick() override;
  void listen(Worker& worker, Deadline deadline) override;
  void interrupt() noexcept override { channel_.interrupt(); }

 private:
  friend void send_plain(TeamState& team, Pe pe, const Handler& handler,
                         const PlainMessage& message);

  Batcher* batcher_if_lone(Pe pe, const Handler& handler);
  void send(Pe pe, const Message& message, Batcher* lone);
  void send_plain(TeamState& team, Pe pe, const Handler& handler, const PlainMessage& message);
  void send_as_payload(TeamState& team, Pe pe, const Handler& handler, const PlainMessage& message,
                       Batcher* lone);
  void send_batched(Pe pe, const Message& message);
  void wait_for_credit(Batcher& batcher, Pe pe);
  static void pace_loop(ThreadState& thread);
  void ship_all();
  bool has_credit();
  void send_stale_updates();
  void send_from_handler(ThreadState& thread, Pe pe, const Message& message);
  void send_from_user_thread(Pe pe, const Message& message);
  bool poll_fast_path(Worker& worker, ThreadState& thread);
  bool serve_lone_reply(ThreadState& thread, FastboxPair& source);
  void wait_in_place_of_spin(const ThreadState& thread, FutureState& future);
  [[nodiscard]] bool await_reply(const FastboxPair& callee,
                                 const FutureState& future) const noexcept;
  bool serve_lone_request(Worker& worker, ThreadState& thread, FastboxPair& source);
  void share_fast_path() noexcept;
  bool poll_lamella(Worker& worker, ThreadState& thread);
  /// Unless it `must`, it may give up if another thread has the lock.
  bool poll_channel(Worker& worker, ThreadState& thread, bool must);
  void poll_transport();

  const Config& config_;
  TeamTable& teams_;
  Executor& executor_;
  Channel& channel_;
  Activity activity_;
  UpdateLogs logs_{activity_};
  Batcher::Common batching_;
  Spawner spawner_{*this};
  Dispatcher dispatcher_;
  Spinner spinner_{executor_, channel_, dispatcher_.only_on_main()};
  std::vector<std::unique_ptr<ThreadState>> threads_;

  ThreadMutex user_mutex_{LockRank::user_buffers};  // makes a thread the owner of `user_requests_`
  const std::unique_ptr<Batcher> user_requests_;
};

}  // namespace lamellar::detail
