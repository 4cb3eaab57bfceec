#include "lib/objects/registry.hpp"

#include <mutex>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/counter.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/forks.hpp"

namespace lamellar::detail {
namespace {

constexpr std::uint64_t reaches = 3;

Reach reach_of(ObjectId id) { return static_cast<Reach>(static_cast<std::uint64_t>(id) % reaches); }

/// Runs an object's destructor, which is the user's code and may wait.
class Destruction final : public Task {
 public:
  Destruction(Object& object, Activity& activity)
      : Task(object.registry().messenger().executor().float_mode()),
        object_(&object),
        activity_(activity) {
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

Object::~Object() {
  for (std::unique_ptr<Facet>& each : facets_) each.reset();
  if (team_ != nullptr) team_->release();
}

void Object::drop(std::uint64_t amount) noexcept {
  std::uint64_t count = count_.load(std::memory_order_relaxed);
  while (count != amount) {
    if (count_.compare_exchange_weak(count, count - amount, std::memory_order_acq_rel)) return;
  }
  if (is_forked_child()) return;  // the object, and its memory, are still the parent's
  const std::shared_ptr<Registry> registry = registry_;
  registry->drop_last(*this, amount);
}

void Object::check_receiver(Pe pe) const {
  if (group_->whole == nullptr || reach_of(id_) != Reach::members ||
      group_->rank_of(pe) != group_->size)
    return;
  throw Error(
      fmt::format("a message to world PE {} holds an object of a team that it is not in", pe));
}

Object::Holders Object::holders() const noexcept {
  const std::uint64_t count = count_;
  return {count % one_pin, count / one_pin, arrivals_};
}

void Object::retire() noexcept {
  for (const std::unique_ptr<Facet>& each : facets_) {
    if (each) each->retire();
  }
}

void throw_empty_handle() {
  throw Error("this handle is empty: it was default-constructed or moved from");
}

Registry::Registry(Messenger& messenger, std::shared_ptr<Heap> heap)
    : messenger_(messenger),
      heap_(std::move(heap)),
      my_pe_(messenger.groups().world().my_rank),
      num_pes_(messenger.groups().world().size),
      under_way_(messenger.channel().budget().transfers) {
  messenger.groups().world().registry = this;
  messenger.dispatcher().set_pin_host(*this);
  messenger.dispatcher().add_service(ServiceId::objects, *this);
}

ObjectId Registry::new_id(Reach reach) noexcept {
  const std::lock_guard lock(lock_);
  return ObjectId{(++ids_given_ * num_pes_ + my_pe_) * reaches + static_cast<std::uint64_t>(reach)};
}

Pe Registry::root_of(ObjectId id) const noexcept {
  return static_cast<std::uint64_t>(id) / reaches % num_pes_;
}

Handle Registry::add(std::unique_ptr<Object> object, ObjectId id, Group& group) {
  object->id_ = id;
  object->registry_ = shared_from_this();
  object->group_ = &group;
  if (reach_of(id) == Reach::members && group.owner != nullptr) {
    object->team_ = static_cast<Object*>(group.owner);
    object->team_->retain();
  }
  if (root_of(id) != my_pe_) {
    object->creditor_ = root_of(id);
  } else if (reach_of(id) != Reach::one_sided) {
    object->count_ += (group.size - 1) * Object::one_pin;
  }
  const std::lock_guard lock(lock_);
  return Handle(Handle::Owned{objects_[id] = object.release()});
}

Object& Registry::find(ObjectId id) {
  const auto found = objects_.find(id);
  if (found == objects_.end()) {
    fail(fmt::format("a message holds object {}, which this PE has no part of",
                     static_cast<std::uint64_t>(id)));
  }
  return *found->second;
}

Handle Registry::hold_if_held(ObjectId id) {
  const std::lock_guard lock(lock_);
  const auto found = objects_.find(id);
  return found != objects_.end() && found->second->count_ != 0 ? hold(found->second) : Handle();
}

Pin Registry::adopt(ObjectId id, Pe source) {
  const std::lock_guard lock(lock_);
  if (reach_of(id) != Reach::members && !objects_.contains(id)) {
    Object& made =
        *(objects_[id] = make_stand_in_[static_cast<std::size_t>(reach_of(id))]().release());
    made.id_ = id;
    made.registry_ = shared_from_this();
    made.group_ = &messenger_.groups().world();
    made.count_ = 0;
    made.stands_in_ = true;
  }
  Object& object = find(id);
  bump(object.arrivals_);
  const bool was_held = object.count_.fetch_add(Object::one_pin) != 0;
  if (!was_held) object.creditor_ = source;
  return {id, &object, was_held};
}

void Registry::release(const Pin& pin, Pe source) noexcept {
  if (pin.returnable && source == my_pe_) {
    pin.object->unpin();
  } else if (pin.returnable) {
    notify(source, Notice::unpin, pin.id);
  }
  pin.object->unpin();
}

void Registry::drop_last(Object& object, std::uint64_t amount) noexcept {
  std::unique_lock lock(lock_);
  object.count_ -= amount;
  if (object.count_ != 0) return;
  if (closed_) {
    lock.unlock();
    delete &object;
    return;
  }
  // The object may be gone once anyone has been told, and its group once this PE has.
  const ObjectId id = object.id();
  const Group& group = object.group();
  const std::optional<Pe> creditor = std::exchange(object.creditor_, std::nullopt);
  const std::unique_ptr<Object> stand_in(object.stands_in_ ? &object : nullptr);
  if (stand_in) objects_.erase(id);
  lock.unlock();
  if (creditor) return notify(*creditor, Notice::unpin, id);
  for (Pe rank = 1; reach_of(id) != Reach::one_sided && rank < group.size; ++rank) {
    notify(group.world_pes[rank], Notice::destroy, id);
  }
  notify(my_pe_, Notice::destroy, id);
}

void Registry::notify(Pe pe, Sent sent, const Object& object, Facet::Id facet,
                      Payload payload) noexcept {
  if (!closed_)
    notify(pe, {object.id(), sent == Sent::asked ? Notice::ask : Notice::tell, facet}, payload);
}

void Registry::notify(Pe pe, Notice notice, ObjectId id) noexcept {
  notify(pe, {id, notice, {}}, [](Writer& /*out*/) {});
}

void Registry::notify(Pe pe, Head head, Payload payload) noexcept {
  if (is_forked_child()) return;
  Activity::start(messenger_.activity().notices);
  or_fail([&] {
    messenger_.send_control(messenger_.groups().world(), pe, ServiceId::objects, [&](Writer& out) {
      encode(out, head);
      payload(out);
    });
  });
}

Registry::LoopedNotice Registry::prepare_notice(const Object& object, Facet::Id facet,
                                                Payload payload) {
  std::array<std::byte, looped_size> body{};
  Writer out(body);
  encode(out, Head{object.id(), Notice::ask, facet});
  payload(out);
  Activity::start(messenger_.activity().notices);
  return {ServiceId::objects, GroupId::world, body};
}

void Registry::on_message(Pe source, Reader& in) {
  const auto [id, notice, facet] = decode<Head>(in);
  if (notice == Notice::tell) {
    // Held by a pin, which a conversion does not take for a handle of the program's.
    std::unique_lock lock(lock_);
    if (const auto found = objects_.find(id);
        found != objects_.end() && found->second->count_ != 0) {
      Object& object = *found->second;
      object.pin();
      lock.unlock();
      object.facet(facet)->on_notice(source, in);
      object.unpin();
    }
  } else {
    std::unique_lock lock(lock_);
    Object& object = find(id);
    if (notice == Notice::destroy) objects_.erase(id);
    lock.unlock();
    if (notice == Notice::destroy) {
      object.retire();
      messenger_.executor().spawn(*new Destruction(object, messenger_.activity()));
    } else if (notice == Notice::unpin) {
      object.unpin();
    } else {
      object.facet(facet)->on_notice(source, in);
    }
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
      object->retain();
      object->count_ &= Object::one_pin - 1;
      survivors.push_back(object);
    }
  }
  for (Object* object : survivors) object->retire();
  for (Object* object : survivors) object->release();
}

}  // namespace lamellar::detail
