#pragma once

#include <vector>

#include <lamellar/detail/messaging/outbox.hpp>
#include <lamellar/detail/objects/window.hpp>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// An operation's input as it was at the call. It is copied only if it could change before it has
/// all been read: by the operation's own writes, or by handlers that run while the call waits.
class InputSnapshot {
 public:
  /// `target` is the object that the operation is on.
  InputSnapshot(const WindowPart& target, const void* data, std::size_t size)
      : bytes_(static_cast<const std::byte*>(data), size) {
    if (size == 0 || !(target.overlaps(bytes_) || handlers_share_callers_data(target.team_state())))
      return;
    copy_.assign(bytes_.begin(), bytes_.end());
    bytes_ = copy_;
  }
  InputSnapshot(const InputSnapshot&) = delete;
  InputSnapshot& operator=(const InputSnapshot&) = delete;
  ~InputSnapshot() = default;

  [[nodiscard]] const std::byte* data() const noexcept { return bytes_.data(); }
  [[nodiscard]] Bytes bytes() const noexcept { return bytes_; }

 private:
  Bytes bytes_;
  std::vector<std::byte> copy_;
};

}  // namespace lamellar::detail
