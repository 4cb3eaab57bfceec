#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>

#include "executor/worker.hpp"
#include "lib/messaging/activity.hpp"
#include "lib/messaging/batcher.hpp"
#include "lib/messaging/control_batch.hpp"
#include "lib/messaging/replies.hpp"
#include "lib/messaging/team_table.hpp"
#include "lib/messaging/update_logs.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

class Service {
 public:
  /// Runs in a poller, on any thread and beside other calls. It must not wait.
  virtual void on_message(Pe source, Reader& in) = 0;

 protected:
  ~Service() = default;
};

/// Knows the objects that batches refer to.
class PinHost {
 public:
  /// Takes over a pin that `source` put on the object.
  virtual Pin adopt(ObjectId id, Pe source) = 0;
  virtual void release(const Pin& pin) noexcept = 0;

 protected:
  ~PinHost() = default;
};

class HandlerRun;

/// What one of the executor's threads keeps for sending, and for the batches that it runs.
struct alignas(64) ThreadState {
  struct KnownHandler {
    CodeId id{};
    void (*run)(Delivery&) = nullptr;
    const char* name = nullptr;
    bool quick = false;  ///< Its messages are not worth handing to other workers.
  };

  ThreadState(Batcher::Common& batching, std::size_t index)
      : requests(Batcher::make(batching, Lane::request, index)),
        follow_ups(Batcher::make(batching, Lane::follow_up, index)) {}

  /// Which messages it may start now.
  [[nodiscard]] Admission admission(Worker& worker) const noexcept {
    return {!worker.crowded(), runs_users_handlers,
            worker.has_many_contending_handlers() ? &contenders : nullptr};
  }

  /// False only if a flush would send nothing of its own.
  [[nodiscard]] bool has_buffered() const noexcept {
    return requests->is_filled() || follow_ups->is_filled() || !logs.empty();
  }

  /// Before its first message.
  void make_tables() const;

  /// Waits for all that has been postponed.
  void wait_for_postponed();

  const std::unique_ptr<Batcher> requests;
  const std::unique_ptr<Batcher> follow_ups;
  HandlerRun* running = nullptr;  ///< Null unless a handler has the thread.
  IntrusiveQueue<Batch> spent;    ///< To be recycled when the thread next holds the channel's lock.

  UpdateLogs::Open logs;
  std::vector<Pe> shipped_to;  ///< By sends that could not wait for credit.
  /// Waits for room that code under a lock could not make, each under the address of its queue.
  std::map<const void*, std::function<void()>> postponed;

  bool has_served = false;          ///< It has polled since it last flushed.
  bool had_fast_path = false;       ///< Its last poll served only that.
  bool has_passed_request = false;  ///< It served only replies there, though a request waited.
  std::size_t last_asker = 0;       ///< Among the fast path's peers.
  bool runs_users_handlers = true;
  Admission::Contenders contenders;

  /// Fibers that run handlers. One may still release handles after its messages have finished.
  WorkCounter runs;
  std::atomic<std::uint64_t> messages_received{0};
  std::array<KnownHandler, 128> known{};
};

/// Runs the batches that arrive, and reports their completion.
class Dispatcher {
 public:
  Dispatcher(Channel& channel, Activity& activity, TeamTable& teams, bool only_on_main)
      : channel_(channel),
        activity_(activity),
        teams_(teams),
        only_on_main_(only_on_main),
        answered_(teams.world().size) {}

  // Before the first poll.
  void add_service(ServiceId id, Service& service) {
    services_[static_cast<std::size_t>(id)] = &service;
  }
  void set_pin_host(PinHost& host) { pin_host_ = &host; }

  /// Whether only the main thread runs the program's handlers.
  [[nodiscard]] bool only_on_main() const noexcept { return only_on_main_; }

  /// How many replies and acknowledgements have come from a PE. The count wraps round.
  [[nodiscard]] std::uint32_t answered(Pe pe) const noexcept { return answered_[pe]; }

  /// Runs a batch until its handlers have finished or one of them suspends.
  void run(Worker& worker, ThreadState& state, Batch& batch) noexcept;

  /// Runs a batch of one reply that has no pins. Nothing queues behind it, so it needs no fiber.
  [[gnu::always_inline]] void run_lone_reply(ThreadState& state, Pe source, Bytes batch) noexcept {
    const RunWords run = RunWords::read(batch.data());
    Reader in(batch.subspan(sizeof run, run.extent.bytes()));
    or_fail([&]() __attribute__((always_inline)) {
      in.team = &teams_.find(run.team());
      run_reply(in, source, in.team->rank_of(source));
    });
    bump(state.messages_received);
    count_answers(*in.team, source, 1);
  }

  /// Runs a request that the thread admits, until its handler has finished or suspends.
  void run_lone_request(Worker& worker, ThreadState& state, Pe source,
                        const LoneBatch& batch) noexcept;

 private:
  friend class BatchRun;
  friend class LoneRun;
  friend class DeferredMessage;

  void acknowledge(const TeamState& team, Pe source, std::uint64_t count, bool is_routed) noexcept;
  void count_answers(TeamState& team, Pe source, std::uint64_t count) noexcept {
    // Only reports read this count, so relaxed is enough.
    answered_[source].fetch_add(static_cast<std::uint32_t>(count), std::memory_order_relaxed);
    activity_.finish(team, count);
  }

  void run_control(ThreadState& state, Batch& batch);
  void run_control_message(Pe source, Bytes message, std::span<const Pin> pins);
  bool run_if_lone(Worker& worker, ThreadState& state, Batch& batch);
  void open(Batch& batch);
  void release_pins(Batch& batch) noexcept;

  Channel& channel_;
  Activity& activity_;
  TeamTable& teams_;
  const bool only_on_main_;
  std::vector<std::atomic<std::uint32_t>> answered_;
  std::array<Service*, 2> services_{};
  PinHost* pin_host_ = nullptr;
};

}  // namespace lamellar::detail
