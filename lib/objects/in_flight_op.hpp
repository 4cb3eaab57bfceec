#pragma once

#include <cstddef>

#include "lib/objects/registry.hpp"

namespace lamellar::detail {

/// Keeps an object alive and its team unquiet while an operation is under way.
class InFlightOp {
 public:
  InFlightOp(Object& object, std::size_t weight) noexcept : object_(object), weight_(weight) {
    object.pin();
    Activity::start(object.team_state());
    object.registry().rma().under_way().add(weight);
  }
  InFlightOp(const InFlightOp&) = delete;
  InFlightOp& operator=(const InFlightOp&) = delete;
  ~InFlightOp() = default;

  /// `finish` makes the future ready, and may destroy this.
  template <class Finish>
  void end(Finish finish) const noexcept {
    Object& object = object_;
    object.registry().rma().under_way().remove(weight_);
    finish();
    object.registry().messenger().activity().finish(object.team_state());
    object.unpin();
  }

 private:
  Object& object_;
  std::size_t weight_;
};

}  // namespace lamellar::detail
