#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "lib/collectives/plan.hpp"
#include "lib/collectives/signature.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {

/// The moves of a collective that copy straight between the members' own memory.
class DirectMoves final : private Completion {
 public:
  /// `elements` are the collective's lendable bytes.
  DirectMoves(Group& group, std::span<std::byte> elements, const Bulk& bulk);

  /// Makes the move, and sends its step.
  void send(const Move& move, const Step& step);
  void receive(const Move& move, Reader& value, Collective& collective);

  /// A step that this member sent itself says that a put has been read.
  void on_own_step() noexcept { --unread_; }
  [[nodiscard]] bool is_being_read() const noexcept { return unread_ != 0; }

  /// Whether a peer may be using this member's memory.
  [[nodiscard]] bool has_begun() const noexcept { return has_begun_; }

 private:
  struct Addresses {
    std::uintptr_t elements;
    std::uintptr_t landing;
  };

  [[nodiscard]] PrivateBytes bytes_of(const Move& move) const;
  void on_complete() noexcept override;

  Group& group_;
  Channel& channel_;
  const std::span<std::byte> elements_;
  const std::size_t element_size_;
  const std::size_t landing_size_;
  std::unique_ptr<std::byte[]> landing_;
  std::map<Pe, Addresses> peers_;  // by rank
  Note own_step_{};
  std::size_t unread_ = 0;
  bool has_begun_ = false;
};

}  // namespace lamellar::detail
