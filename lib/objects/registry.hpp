#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include <lamellar/detail/object.hpp>

#include "lib/messaging/messenger.hpp"
#include "lib/support/heap.hpp"

namespace lamellar::detail {

/// A PE's distributed objects, and the protocol that ends their lives.
///
/// A PE's count can come back from zero, so no census of counts is safe. Instead a message pins
/// the object at its sender. A receiver whose count was zero keeps that pin until it is zero
/// again, and any other gives it back at once. Members start out pinned at the root, so the pins
/// form a tree, and the root's count is zero only when no PE and no message holds the object.
///
/// Create it with make_shared: objects keep it, as their handles may outlive the World.
class Registry final : public PinHost,
                       public Service,
                       public std::enable_shared_from_this<Registry> {
 public:
  Registry(Messenger& messenger, std::shared_ptr<Heap> heap);

  [[nodiscard]] Heap& heap() const noexcept { return *heap_; }

  /// An id that no other PE will give.
  ObjectId new_id() noexcept;

  /// Takes the object, with a count of one for the caller's handle.
  Object& add(std::unique_ptr<Object> object, ObjectId id, Group& group);

  /// Once the job is quiet for good. From here an object lives only by this PE's handles.
  void close();

  /// Drops a count that may be the last.
  void release_last(Object& object) noexcept;

  Pin adopt(ObjectId id, Pe source) override;
  void release(const Pin& pin, Pe source) noexcept override;
  void on_message(Pe source, Reader& in) override;

 private:
  enum class Notice : std::uint8_t { unpin, destroy };

  Object& find(ObjectId id);
  void notify(Pe pe, Notice notice, ObjectId id) noexcept;

  Messenger& messenger_;
  const std::shared_ptr<Heap> heap_;
  const Pe my_pe_;

  SpinLock lock_;
  std::unordered_map<ObjectId, Object*> objects_;
  std::uint64_t ids_given_ = 0;
  bool closed_ = false;
};

}  // namespace lamellar::detail
