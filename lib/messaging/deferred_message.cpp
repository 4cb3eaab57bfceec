#include <lamellar/detail/messaging/delivery.hpp>

#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {

DeferredMessage::DeferredMessage(Delivery& delivery)
    : team_state_(*delivery.in.team),
      source_(delivery.source),
      pins_(delivery.in.pins.begin(), delivery.in.pins.end()),
      owes_acknowledgement_(delivery.withhold_acknowledgement()) {
  for (const Pin& pin : pins_) pin.object->pin();
}

DeferredMessage::~DeferredMessage() {
  if (owes_acknowledgement_)
    team_state_.attribute<Messenger>().dispatcher().acknowledge(team_state_, source_, 1, true);
  for (const Pin& pin : pins_) pin.object->unpin();
}

}  // namespace lamellar::detail
