#include "lib/objects/registry.hpp"

#include <utility>
#include <vector>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/counter.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/forks.hpp"

namespace lamellar::detail {
namespace {

constexpr std::uint64_t scope_count = 3;

ObjectScope scope_of_id(ObjectId id) {
  return static_cast<ObjectScope>(static_cast<std::uint64_t>(id) % scope_count);
}

bool may_go_anywhere(const Object& object) {
  return object.team_state().whole == nullptr || scope_of_id(object.id()) != ObjectScope::members;
}

/// Runs an object's destructor, which is the user's code and may wait.
class Destruction final : public Task {
 public:
  Destruction(Object& object, Activity& activity)
      : Task(object.registry().messenger().executor().float_mode()),
        object_(&object),
        activity_(activity) {
    Activity::start(activity.background);
  }

  void run() noexcept override {
    Activity& activity = activity_;
    delete this;
    activity.finish(activity.background);
  }

 private:
  std::unique_ptr<Object> object_;
  Activity& activity_;
};

}  // namespace

Object::~Object() {
  for (std::unique_ptr<ObjectService>& each : services_) each.reset();
  if (team_ != nullptr) team_->release();
}

void Object::drop_last(std::uint64_t amount) noexcept {
  if (is_forked_child()) return;  // the object, and its memory, are still the parent's
  const std::shared_ptr<Registry> registry = registry_;
  registry->drop_last(*this, amount);
}

void Object::check_receiver(Pe pe) const {
  if (may_go_anywhere(*this) || team_state_->rank_of(pe) != team_state_->size) return;
  throw Error(
      fmt::format("a message to world PE {} holds an object of a team that it is not in", pe));
}

bool Object::may_go_to_all_of(const TeamState& team) const noexcept {
  return may_go_anywhere(*this) || team_state_ == &team;
}

Object::Holders Object::holders() const noexcept {
  const std::uint64_t count = count_;
  return {count % one_pin, count / one_pin, arrivals_};
}

void Object::retire() noexcept {
  for (const std::unique_ptr<ObjectService>& each : services_) {
    if (each) each->retire();
  }
}

Registry::Registry(Messenger& messenger, std::shared_ptr<Heap> heap)
    : messenger_(messenger),
      heap_(std::move(heap)),
      my_pe_(messenger.teams().world().my_rank),
      num_pes_(messenger.teams().world().size) {
  messenger.teams().world().set_attribute(*this);
  messenger.dispatcher().set_pin_host(*this);
  messenger.dispatcher().add_service(ServiceId::objects, *this);
}

ObjectId Registry::new_id(ObjectScope scope) noexcept {
  const ScopedLock lock(lock_);
  return ObjectId{(++ids_given_ * num_pes_ + my_pe_) * scope_count +
                  static_cast<std::uint64_t>(scope)};
}

Pe Registry::root_of(ObjectId id) const noexcept {
  return static_cast<std::uint64_t>(id) / scope_count % num_pes_;
}

Handle Registry::add(std::unique_ptr<Object> object, ObjectId id, TeamState& team) {
  object->id_ = id;
  object->registry_ = shared_from_this();
  object->team_state_ = &team;
  if (scope_of_id(id) == ObjectScope::members && team.owner != nullptr) {
    object->team_ = static_cast<Object*>(team.owner);
    object->team_->retain();
  }
  if (root_of(id) != my_pe_) {
    object->parent_ = root_of(id);
  } else if (scope_of_id(id) != ObjectScope::one_sided) {
    object->count_ += (team.size - 1) * Object::one_pin;
  }
  const ScopedLock lock(lock_);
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
  const ScopedLock lock(lock_);
  const auto found = objects_.find(id);
  return found != objects_.end() && found->second->count_ != 0 ? hold(found->second) : Handle();
}

Pin Registry::adopt(ObjectId id, Pe source) {
  const ScopedLock lock(lock_);
  if (scope_of_id(id) != ObjectScope::members && !objects_.contains(id)) {
    Object& made =
        *(objects_[id] = make_proxy_[static_cast<std::size_t>(scope_of_id(id))]().release());
    made.id_ = id;
    made.registry_ = shared_from_this();
    made.team_state_ = &messenger_.teams().world();
    made.count_ = 0;
    made.is_proxy_ = true;
  }
  Object& object = find(id);
  bump(object.arrivals_);
  const bool was_held = object.count_.fetch_add(Object::one_pin) != 0;
  if (!was_held) object.parent_ = source;
  return {id, &object, was_held, static_cast<std::uint32_t>(source)};
}

void Registry::release(const Pin& pin) noexcept {
  if (pin.returnable && pin.lender == my_pe_) {
    pin.object->unpin();
  } else if (pin.returnable) {
    notify(pin.lender, ControlMessage::unpin, pin.id);
  }
  pin.object->unpin();
}

void Registry::drop_last(Object& object, std::uint64_t amount) noexcept {
  ScopedLock lock(lock_);
  LAMELLAR_ASSERT(object.count_ >= amount);
  object.count_ -= amount;
  if (object.count_ != 0) return;
  if (closed_) {
    lock.unlock();
    delete &object;
    return;
  }
  // The object may be gone once anyone has been told, and its team once this PE has.
  const ObjectId id = object.id();
  const TeamState& team = object.team_state();
  const std::optional<Pe> parent = std::exchange(object.parent_, std::nullopt);
  const std::unique_ptr<Object> proxy(object.is_proxy_ ? &object : nullptr);
  if (proxy) objects_.erase(id);
  lock.unlock();
  if (parent) return notify(*parent, ControlMessage::unpin, id);
  for (Pe rank = 1; scope_of_id(id) != ObjectScope::one_sided && rank < team.size; ++rank) {
    notify(team.world_pes[rank], ControlMessage::destroy, id);
  }
  notify(my_pe_, ControlMessage::destroy, id);
}

void Registry::notify(Pe pe, Sent sent, const Object& object, ObjectService::Id service,
                      Payload payload) noexcept {
  if (!closed_) {
    notify(pe,
           {object.id(), sent == Sent::asked ? ControlMessage::ask : ControlMessage::tell, service},
           payload);
  }
}

void Registry::notify(Pe pe, ControlMessage message, ObjectId id) noexcept {
  if (is_forked_child()) return;
  Activity::start(messenger_.activity().control_messages);
  const Head head{id, message, {}};
  messenger_.send_routed(pe, ControlBatch<sizeof head>(ServiceId::objects, TeamId::world,
                                                       std::as_bytes(std::span(&head, 1)))
                                 .bytes());
}

void Registry::notify(Pe pe, Head head, Payload payload) noexcept {
  if (is_forked_child()) return;
  Activity::start(messenger_.activity().control_messages);
  or_fail([&] {
    messenger_.send_control(messenger_.teams().world(), pe, ServiceId::objects, [&](Writer& out) {
      encode(out, head);
      payload(out);
    });
  });
}

Registry::OwnMessage Registry::prepare_own_message(const Object& object, ObjectService::Id service,
                                                   Payload payload) {
  std::array<std::byte, own_message_size> body{};
  Writer out(body);
  encode(out, Head{object.id(), ControlMessage::ask, service});
  payload(out);
  Activity::start(messenger_.activity().control_messages);
  return {ServiceId::objects, TeamId::world, body};
}

void Registry::on_message(Pe source, Reader& in) {
  const auto [id, message, service] = decode<Head>(in);
  if (message == ControlMessage::tell) {
    // Held by a pin, which a conversion does not take for a handle of the program's.
    ScopedLock lock(lock_);
    if (const auto found = objects_.find(id);
        found != objects_.end() && found->second->count_ != 0) {
      Object& object = *found->second;
      object.pin();
      lock.unlock();
      object.service(service)->on_control_message(source, in);
      object.unpin();
    }
  } else {
    ScopedLock lock(lock_);
    Object& object = find(id);
    LAMELLAR_ASSERT(message != ControlMessage::destroy || object.count_ == 0);
    if (message == ControlMessage::destroy) objects_.erase(id);
    lock.unlock();
    if (message == ControlMessage::destroy) {
      object.retire();
      messenger_.executor().spawn(*new Destruction(object, messenger_.activity()));
    } else if (message == ControlMessage::unpin) {
      object.unpin();
    } else {
      object.service(service)->on_control_message(source, in);
    }
  }
  messenger_.activity().finish(messenger_.activity().control_messages);
}

void Registry::close() {
  std::vector<Object*> survivors;
  {
    const ScopedLock lock(lock_);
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
