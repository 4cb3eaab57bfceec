#include "lib/objects/registry.hpp"

#include <mutex>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include <lamellar/error.hpp>

#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

/// Runs an object's destructor, which is the user's code and may wait.
class Destruction final : public Task {
 public:
  Destruction(Object& object, Activity& activity) : object_(&object), activity_(activity) {
    Activity::start(activity.upkeep);
  }

  void run() noexcept override {
    Activity& activity = activity_;
    delete this;
    activity.finish(activity.upkeep);
  }

 private:
  std::unique_ptr<Object> object_;
  Activity& activity_;
};

}  // namespace

void Object::release() noexcept {
  std::size_t count = count_.load(std::memory_order_relaxed);
  while (count > 1) {
    if (count_.compare_exchange_weak(count, count - 1, std::memory_order_acq_rel)) return;
  }
  const std::shared_ptr<Registry> registry = registry_;
  registry->release_last(*this);
}

void Object::pin() noexcept {
  pins_.fetch_add(1, std::memory_order_relaxed);
  retain();
}

void Object::unpin() noexcept {
  pins_.fetch_sub(1, std::memory_order_relaxed);
  release();
}

void throw_empty_handle() {
  throw Error("this handle is empty: it was default-constructed or moved from");
}

Registry::Registry(Messenger& messenger, std::shared_ptr<Heap> heap)
    : messenger_(messenger), heap_(std::move(heap)), my_pe_(messenger.groups().world().my_rank) {
  messenger.groups().world().registry = this;
  messenger.dispatcher().set_pin_host(*this);
  messenger.dispatcher().add_service(ServiceId::lifetimes, *this);
}

ObjectId Registry::new_id() noexcept {
  const std::lock_guard lock(lock_);
  return ObjectId{++ids_given_ * messenger_.groups().world().size + my_pe_};
}

Object& Registry::add(std::unique_ptr<Object> object, ObjectId id, Group& group) {
  object->id_ = id;
  object->registry_ = shared_from_this();
  object->group_ = &group;
  if (group.my_rank == 0) {
    object->pins_ = group.size - 1;
    object->count_ += group.size - 1;
  } else {
    object->creditor_ = group.world_pes.front();
  }
  const std::lock_guard lock(lock_);
  return *(objects_[id] = object.release());
}

Object& Registry::find(ObjectId id) {
  const auto found = objects_.find(id);
  if (found == objects_.end()) {
    fail(fmt::format("a message holds object {}, which this PE has no part of",
                     static_cast<std::uint64_t>(id)));
  }
  return *found->second;
}

Pin Registry::adopt(ObjectId id, Pe source) {
  const std::lock_guard lock(lock_);
  Object& object = find(id);
  const bool was_held = object.count_.fetch_add(1) != 0;
  if (!was_held) object.creditor_ = source;
  return {id, &object, was_held};
}

void Registry::release(const Pin& pin, Pe source) noexcept {
  if (pin.returnable && source == my_pe_) {
    pin.object->unpin();
  } else if (pin.returnable) {
    notify(source, Notice::unpin, pin.id);
  }
  static_cast<Object*>(pin.object)->release();
}

void Registry::release_last(Object& object) noexcept {
  std::unique_lock lock(lock_);
  if (--object.count_ != 0) return;
  if (closed_) {
    lock.unlock();
    delete &object;
    return;
  }
  // The object may be gone once anyone has been told.
  const ObjectId id = object.id();
  const Group& group = object.group();
  const std::optional<Pe> creditor = std::exchange(object.creditor_, std::nullopt);
  lock.unlock();
  if (creditor) {
    notify(*creditor, Notice::unpin, id);
  } else {
    for (const Pe member : group.world_pes) notify(member, Notice::destroy, id);
  }
}

void Registry::notify(Pe pe, Notice notice, ObjectId id) noexcept {
  Activity::start(messenger_.activity().notices);
  or_fail([&] {
    messenger_.send_control(messenger_.groups().world(), pe, ServiceId::lifetimes,
                            [&](Writer& out) {
                              encode(out, notice);
                              encode(out, id);
                            });
  });
}

void Registry::on_message(Pe /*source*/, Reader& in) {
  const auto notice = decode<Notice>(in);
  const auto id = decode<ObjectId>(in);
  std::unique_lock lock(lock_);
  Object& object = find(id);
  if (notice == Notice::destroy) objects_.erase(id);
  lock.unlock();
  if (notice == Notice::destroy) {
    messenger_.executor().spawn(*new Destruction(object, messenger_.activity()));
  } else {
    object.unpin();
  }
  messenger_.activity().finish(messenger_.activity().notices);
}

void Registry::close() {
  std::vector<Object*> survivors;
  {
    const std::lock_guard lock(lock_);
    closed_ = true;
    // One object's destructor may drop the last handle to another, so all are held meanwhile.
    for (const auto& [id, object] : std::exchange(objects_, {})) {
      object->count_ += 1 - object->pins_.exchange(0);
      survivors.push_back(object);
    }
  }
  for (Object* object : survivors) object->release();
}

}  // namespace lamellar::detail
