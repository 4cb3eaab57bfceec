#pragma once

#include <array>
#include <set>
#include <unordered_map>

#include "lib/objects/registry.hpp"

namespace lamellar::detail {

/// Whether an operation passes those that wait for a lock, as a read does that a guard's holder may
/// be waiting for. Each kind has a backlog of its own, so that neither holds the other's senders
/// up.
enum class Priority : std::uint8_t { in_turn, urgent };

/// Bounds the memory of the operations that wait for an object's lock. Once there are too many,
/// their owner asks each PE that adds one to pause, until few are left. Only operations on that
/// object pause, so the holder of the lock can still reach those PEs.
class LockBacklog final : public ObjectService {
 public:
  /// An operation that waits on this PE, for as long as this lives. Whoever makes it holds the
  /// object meanwhile.
  class Entry {
   public:
    /// `source` is the world PE to pause, which may be this one.
    Entry(Object& object, Priority priority, std::size_t bytes, Pe source);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

   private:
    LockBacklog& backlog_;
    const Priority priority_;
    const std::size_t bytes_;
  };

  explicit LockBacklog(Object& object) : object_(object) {}

  static LockBacklog& of(Object& object) {
    return static_cast<LockBacklog&>(*object.service(Id::backlog));
  }

  /// Before an operation is sent to that world PE: waits while it has asked for a pause.
  void wait_for_room(Pe owner, Priority priority);

  void on_control_message(Pe source, Reader& in) override;

 private:
  struct Queue {
    // As the owner.
    std::size_t bytes = 0;
    std::set<Pe> paused_sources;
    // As a sender. Each owner's pauses less its resumptions, which may overtake them.
    std::unordered_map<Pe, int> pauses;
  };

  Queue& queue(Priority priority) LAMELLAR_REQUIRES(guard_) {
    return queues_[static_cast<std::size_t>(priority)];
  }
  [[nodiscard]] std::size_t bytes_always_allowed() const noexcept;
  [[nodiscard]] bool is_paused(Pe owner, Priority priority) LAMELLAR_REQUIRES(guard_);
  void tell(Pe source, Priority priority, int pauses);
  void add_pauses(Pe owner, Priority priority, int pauses);

  Object& object_;
  SpinLock guard_{LockRank::object_service};
  std::array<Queue, 2> queues_ LAMELLAR_GUARDED_BY(guard_);
  WaitQueue waiters_ LAMELLAR_GUARDED_BY(guard_);
};

}  // namespace lamellar::detail
