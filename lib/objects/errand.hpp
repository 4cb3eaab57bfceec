#pragma once

#include <cstddef>

#include "lib/objects/registry.hpp"

namespace lamellar::detail {

/// Keeps an object alive and its team unquiet while an operation is under way.
class Errand {
 public:
  Errand(Object& object, std::size_t weight) noexcept : object_(object), weight_(weight) {
    object.pin();
    Activity::start(object.group());
    object.registry().under_way().add(weight);
  }
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand() = default;

  /// `finish` makes the future ready, and may destroy this.
  template <class Finish>
  void end(Finish finish) const noexcept {
    Object& object = object_;
    object.registry().under_way().remove(weight_);
    finish();
    object.registry().messenger().activity().finish(object.group());
    object.unpin();
  }

 private:
  Object& object_;
  std::size_t weight_;
};

}  // namespace lamellar::detail
