#pragma once

#include <lamellar/detail/support/deadline.hpp>

namespace lamellar::detail {

class FutureState;
class Worker;

/// The executor's view of the network. A call that takes a worker comes from that worker's thread.
class Poller {
 public:
  /// The worker's thread joins or leaves the executor.
  virtual void attach(Worker& worker) = 0;
  virtual void detach(Worker& worker) = 0;

  /// Makes progress and handles at most one arrival. False when there was nothing to do.
  virtual bool poll(Worker& worker) = 0;

  /// From a worker that `may_spin`: waits for the future, and spins first if it is likely to be
  /// ready in a moment.
  virtual void wait_for(Worker& worker, FutureState& future) = 0;

  /// Sends all that the worker has buffered, because it is about to wait or has gone idle.
  virtual void flush(Worker& worker) = 0;

  /// Sends what handlers buffered on the worker, because it is going back to the user's code.
  virtual void flush_follow_ups(Worker& worker) = 0;

  /// From the progress thread: sends what has sat in any buffer since the previous tick. True while
  /// there is a reason to go on ticking.
  virtual bool tick() = 0;

  /// Sleeps until something arrives, `interrupt` is called or the deadline passes. One thread
  /// listens at a time. An interrupt that comes early ends the next sleep.
  virtual void listen(Worker& worker, Deadline deadline) = 0;
  virtual void interrupt() noexcept = 0;

 protected:
  ~Poller() = default;
};

}  // namespace lamellar::detail
