#pragma once

#include <atomic>
#include <list>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include <lamellar/detail/support/function_ref.hpp>

#include "executor/allowance.hpp"
#include "lib/bootstrap/grid.hpp"
#include "lib/link/aging.hpp"
#include "lib/link/budget.hpp"
#include "lib/link/command_queue.hpp"

namespace lamellar::detail {

/// The middle of a route on the grid. It takes apart the bundles that come on their first hop, and
/// gathers their parcels into a bundle for each destination. It only copies bytes, so any thread
/// can do that. Its caller holds a lock, under which it only reserves the room for large copies.
///
/// A bundle that has a parcel for a congested PE waits with its sender's slot taken, while others
/// pass it. The second hop has slots of its own and never waits for a first, so no cycle can form.
class Forwarder {
 public:
  Forwarder(const Grid& grid, Pe my_pe, const Budget& budget, CommandQueue& queue,
            BufferPool& pool);

  /// Starts a control batch on its way. It retraces the route of messages from `pe` to this PE, so
  /// that the answers to one bundle go back in one.
  void send_control(Pe pe, Bytes batch);

  /// Calls its argument with the lock released, so that other threads may come in meanwhile.
  using Unlocked = FunctionRef<void(FunctionRef<void()>)>;

  /// Forwards bundles that have arrived and have room. False if there were none.
  bool forward(Unlocked unlocked);

  /// Sends all bundles that have a slot. The others go on growing.
  void flush();
  /// The same for those that have waited long enough.
  void tick();

  // For any thread.

  [[nodiscard]] bool has_open_bundles() const noexcept {
    return has_open_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] bool has_blocked_bundles() const noexcept {
    return has_blocked_.load(std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t forwarded_bytes() const noexcept { return forwarded_bytes_; }

 private:
  struct OpenBundle {
    Pe pe = 0;
    VirtualChannel channel;
    BufferPtr buffer;
    std::size_t size = 0;
    Aging aging;
    std::size_t writers = 0;  ///< Parcels that have their room, and are being copied.
    bool is_closed = false;   ///< It leaves with the last of those.
  };
  using Bundles = std::list<OpenBundle>;

  struct Parcel {
    Pe destination = 0;  ///< Of this hop.
    Bytes runs;
    Bundles::iterator into{};
    std::byte* room = nullptr;
  };

  struct Blocked {
    Batch* bundle;
    Pe by;
  };

  /// What waits for congested PEs on one lane. Those PEs may be waiting for a message that is
  /// behind it, so the limit gives way, ever more slowly, until they catch up.
  struct Backlog {
    Lane lane;
    std::list<Blocked> bundles;
    Allowance allowance;
    std::size_t overdraft = 0;  ///< Bytes that have been forwarded in spite of congestion.
    std::set<Pe> overdrawn{};   ///< The PEs that caused it, until they have caught up.
  };

  static std::vector<Parcel> parcels_of(const Batch& bundle);
  static void copy(const Parcel& parcel, Pe named) noexcept;
  [[nodiscard]] bool is_congested(Pe pe, Lane lane) const noexcept;
  [[nodiscard]] std::optional<Pe> congested_destination(const Batch& bundle) const;
  void review_overdraft(Backlog& backlog);
  Batch* unblock(Backlog& backlog);
  void take_apart(Batch& bundle, std::vector<Parcel> parcels, Unlocked unlocked);

  void reserve(Parcel& parcel, VirtualChannel channel);
  void commit(const Parcel& parcel);
  void close(Bundles::iterator bundle);
  void ship_if(FunctionRef<bool(OpenBundle&)> is_due);

  const Grid& grid_;
  const Pe my_pe_;
  const Budget& budget_;
  CommandQueue& queue_;
  BufferPool& pool_;
  const std::size_t buffer_size_;

  Bundles bundles_;
  std::unordered_map<std::size_t, Bundles::iterator> open_;  // by peer and virtual channel
  Backlog requests_;
  Backlog follow_ups_;
  std::uint64_t forwarded_bytes_ = 0;
  // These two hints are relaxed, as the bundles are read under the channel's lock, and the progress
  // thread looks again at each tick.
  std::atomic<bool> has_open_{false};
  std::atomic<bool> has_blocked_{false};
};

}  // namespace lamellar::detail
