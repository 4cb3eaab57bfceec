#pragma once

#include <array>
#include <cstddef>
#include <cstring>

#include "lib/collectives/signature.hpp"
#include "lib/messaging/dispatcher.hpp"

namespace lamellar::detail {

/// The control batch of a step with a few plain bytes, which needs no measuring.
class StepBatch {
 public:
  static constexpr std::size_t most_value = 64;

  StepBatch(const Group& group, const Step& step, Bytes value = {}) noexcept
      : head_{{static_cast<CodeId>(ServiceId::collectives), group.id, RunKind::service,
               Extent::of(1, sizeof step + value.size())},
              step} {
    if (!value.empty()) std::memcpy(value_.data(), value.data(), value.size());
  }

  [[nodiscard]] Bytes bytes() const noexcept {
    return std::as_bytes(std::span(this, 1)).first(run_size(head_.run.extent.bytes()));
  }

  /// Of one with no value.
  [[nodiscard]] Note note() const noexcept { return std::bit_cast<Note>(head_); }

 private:
  struct Head {
    RunHeader run;
    Step step;
  } head_;
  std::array<std::byte, most_value> value_{};
};

}  // namespace lamellar::detail
