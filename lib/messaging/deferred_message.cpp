#include <lamellar/detail/delivery.hpp>

#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {

DeferredMessage::DeferredMessage(Delivery& delivery)
    : group_(*delivery.in.group),
      source_(delivery.source),
      pins_(delivery.in.pins.begin(), delivery.in.pins.end()),
      owes_acknowledgement_(delivery.withhold_acknowledgement()) {
  for (const Pin& pin : pins_) pin.object->pin();
}

DeferredMessage::~DeferredMessage() {
  if (owes_acknowledgement_) group_.messenger->dispatcher().acknowledge(group_, source_, 1);
  for (const Pin& pin : pins_) pin.object->unpin();
}

}  // namespace lamellar::detail
