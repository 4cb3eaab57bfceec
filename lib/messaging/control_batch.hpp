#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "lib/link/batch.hpp"

namespace lamellar::detail {

/// The runtime's own protocols, which use the control lane.
enum class ServiceId : std::uint8_t { collectives, objects };

/// The header of a run that holds one message of `size` bytes for a service.
inline RunWords service_words(ServiceId service, TeamId team, std::size_t size) noexcept {
  return RunWords::of(static_cast<CodeId>(service), team, RunKind::service, false,
                      Extent::of(1, size));
}

inline RunHeader service_header(ServiceId service, TeamId team, std::size_t size) noexcept {
  return std::bit_cast<RunHeader>(service_words(service, team, size));
}

/// The batch of one message to a service, from up to `Capacity` bytes that hold no handle.
template <std::size_t Capacity>
class ControlBatch {
 public:
  ControlBatch(ServiceId service, TeamId team, Bytes head, Bytes rest = {}) noexcept
      : header_(service_header(service, team, head.size() + rest.size())) {
    std::ranges::copy(rest, std::ranges::copy(head, body_.begin()).out);
  }

  [[nodiscard]] Bytes bytes() const noexcept {
    return std::as_bytes(std::span(this, 1)).first(run_size(header_.extent.bytes()));
  }

 private:
  RunHeader header_;
  std::array<std::byte, run_aligned(Capacity)> body_{};
};

}  // namespace lamellar::detail
