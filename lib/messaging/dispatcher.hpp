#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "executor/worker.hpp"
#include "lib/messaging/activity.hpp"
#include "lib/messaging/channel.hpp"

namespace lamellar::detail {

/// The runtime's own protocols, which use the control lane.
enum class ServiceId : std::uint8_t { collectives, lifetimes };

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
  virtual void release(const Pin& pin, Pe source) noexcept = 0;

 protected:
  ~PinHost() = default;
};

class BatchRun;

/// What a thread keeps for the batches that it runs.
struct DispatchState {
  struct KnownHandler {
    CodeId id{};
    void (*run)(Delivery&) = nullptr;
    bool quick = false;  ///< Its messages are not worth handing to other workers.
  };

  Outbox* request_outboxes = nullptr;
  Outbox* follow_up_outboxes = nullptr;
  BatchRun* running = nullptr;  ///< Null unless a handler has the thread.
  std::atomic<std::uint64_t> messages_received{0};
  std::array<KnownHandler, 128> known{};
};

/// Runs the batches that arrive, and reports their completion.
class Dispatcher {
 public:
  Dispatcher(Channel& channel, Activity& activity, GroupTable& groups)
      : channel_(channel), activity_(activity), groups_(groups) {}

  // Before the first poll.
  void add_service(ServiceId id, Service& service) {
    services_[static_cast<std::size_t>(id)] = &service;
  }
  void set_pin_host(PinHost& host) { pin_host_ = &host; }

  /// Runs a control batch on the caller's stack. The caller then gives it back to the channel.
  void run_control(Batch& batch) noexcept;

  /// Runs a batch of handlers on a fiber, until they have finished or one of them suspends.
  void run_handlers(Worker& worker, DispatchState& state, Batch& batch);

  /// The lane that the running handler's message came on.
  static Lane lane_of(const BatchRun& run) noexcept;

  /// From a handler: puts the messages after its own back in the inbox.
  static void let_go(BatchRun& run) noexcept;

 private:
  friend class BatchRun;

  void open(Batch& batch);
  void release_pins(Batch& batch) noexcept;

  Channel& channel_;
  Activity& activity_;
  GroupTable& groups_;
  std::array<Service*, 2> services_{};
  PinHost* pin_host_ = nullptr;
};

}  // namespace lamellar::detail
