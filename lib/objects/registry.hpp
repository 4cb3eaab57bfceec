#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <unordered_map>

#include <lamellar/detail/executor/throttle.hpp>
#include <lamellar/detail/objects/object.hpp>

#include "lib/memory/heap.hpp"
#include "lib/messaging/messenger.hpp"
#include "lib/rma/rma.hpp"

namespace lamellar::detail {

/// A PE's distributed objects, and the protocol that ends their lives.
///
/// A PE's count can come back from zero, so no census of counts is safe. Instead a message pins
/// the object at its sender. A receiver whose count was zero keeps that pin until it is zero
/// again, and any other gives it back at once. Members start out pinned at the root, so the pins
/// form a tree, and the root's count is zero only when no PE and no message holds the object.
///
/// A PE that has no part of a team or a one-sided region joins that tree with a proxy.
///
/// Create it with make_shared: objects keep it, as their handles may outlive the World.
class Registry final : public PinHost,
                       public Service,
                       public std::enable_shared_from_this<Registry> {
 public:
  static constexpr std::size_t team_attribute = 3;

  Registry(Messenger& messenger, std::shared_ptr<Heap> heap);

  [[nodiscard]] Heap& heap() const noexcept { return *heap_; }
  [[nodiscard]] Messenger& messenger() const noexcept { return messenger_; }
  [[nodiscard]] TeamState& world() const noexcept { return messenger_.teams().world(); }

  [[nodiscard]] Rma& rma() const noexcept { return world().attribute<Rma>(); }

  /// The bytes of operations that wait here for any object's lock.
  [[nodiscard]] std::atomic<std::size_t>& queued_for_locks() noexcept { return queued_for_locks_; }
  /// The bytes of this PE's combined loads that are under way, with their results.
  [[nodiscard]] std::atomic<std::size_t>& in_combined_loads() noexcept {
    return in_combined_loads_;
  }

  /// Before the first poll.
  void set_proxy_maker(ObjectScope scope, std::unique_ptr<Object> (*make)()) {
    make_proxy_[static_cast<std::size_t>(scope)] = make;
  }

  /// An id that no other PE will give. The object's root is this PE.
  ObjectId new_id(ObjectScope scope) noexcept;
  [[nodiscard]] Pe root_of(ObjectId id) const noexcept;

  /// Takes the object, and gives the first handle to it.
  Handle add(std::unique_ptr<Object> object, ObjectId id, TeamState& team);

  /// Empty unless this PE holds the object already.
  Handle hold_if_held(ObjectId id);

  /// Whether its sender holds the object until a control message has been handled. One that is only
  /// told is dropped where nothing holds the object.
  enum class Sent : std::uint8_t { asked, told };

  /// For the service of the object's part on a world PE, which may be this one.
  void notify(Pe pe, Sent sent, const Object& object, ObjectService::Id service,
              Payload payload) noexcept;

  /// A control message of up to 16 bytes to this PE, for `Channel::loop_back`. It counts as asked.
  static constexpr std::size_t own_message_size = 32;
  using OwnMessage = ControlBatch<own_message_size>;
  OwnMessage prepare_own_message(const Object& object, ObjectService::Id service, Payload payload);

  /// Once the job is quiet for good. From here an object lives only by this PE's handles.
  void close();
  [[nodiscard]] bool closed() const noexcept { return closed_; }

  /// Takes an amount off a count that it may bring to zero.
  void drop_last(Object& object, std::uint64_t amount) noexcept;

  Pin adopt(ObjectId id, Pe source) override;
  void release(const Pin& pin) noexcept override;
  void on_message(Pe source, Reader& in) override;

 private:
  enum class ControlMessage : std::uint8_t { unpin, destroy, ask, tell };

  struct Head {
    ObjectId id;
    ControlMessage message;
    ObjectService::Id service;
  };

  Object& find(ObjectId id) LAMELLAR_REQUIRES(lock_);
  void notify(Pe pe, Head head, Payload payload) noexcept;
  void notify(Pe pe, ControlMessage message, ObjectId id) noexcept;

  Messenger& messenger_;
  const std::shared_ptr<Heap> heap_;
  const Pe my_pe_;
  const std::size_t num_pes_;
  std::array<std::unique_ptr<Object> (*)(), 3> make_proxy_{};
  std::atomic<std::size_t> queued_for_locks_{0};
  std::atomic<std::size_t> in_combined_loads_{0};

  SpinLock lock_{LockRank::registry};
  std::unordered_map<ObjectId, Object*> objects_ LAMELLAR_GUARDED_BY(lock_);
  std::uint64_t ids_given_ LAMELLAR_GUARDED_BY(lock_) = 0;
  std::atomic<bool> closed_{false};
};

}  // namespace lamellar::detail
