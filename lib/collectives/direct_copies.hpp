#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "lib/collectives/plan.hpp"
#include "lib/collectives/signature.hpp"
#include "lib/collectives/staging.hpp"
#include "lib/messaging/messenger.hpp"
#include "lib/rma/rma.hpp"

namespace lamellar::detail {

/// The moves of a collective that copy straight between the members' own memory, or by way of
/// memory that they share.
class DirectCopies final : private Completion {
 public:
  /// The bytes in which a slice counts, by rank or one for all. A slice has the same place at both
  /// ends. Where the two differ, a peer that can `copy` must get it, and any other must put it.
  struct Memory {
    std::vector<Bytes> to;
    std::vector<std::span<std::byte>> from;
  };

  /// For slices of bytes, which are neither combined nor staged.
  DirectCopies(TeamState& team, Memory memory) : DirectCopies(team, std::move(memory), 1, {}) {}

  /// `elements` are the collective's lendable bytes.
  DirectCopies(TeamState& team, std::span<std::byte> elements, const Bulk& bulk);

  /// Takes the buffers for a plan's staged moves. Throws OutOfMemory.
  void reserve(const Plan& plan);

  /// Makes the move, and sends its step.
  void send(const SendRecv& move, const Step& step);
  void receive(const SendRecv& move, Reader& value, Collective& collective);

  /// A step that this member sent itself says that the network has done with some of its memory.
  void on_own_step() noexcept { --unread_; }
  [[nodiscard]] bool is_being_read() const noexcept { return unread_ != 0; }

  /// Whether a peer may be using this member's memory.
  [[nodiscard]] bool has_begun() const noexcept { return has_begun_; }

 private:
  struct Addresses {
    std::uintptr_t elements;
    std::uintptr_t landing;
  };

  DirectCopies(TeamState& team, Memory memory, std::size_t element_size, const Bulk& bulk);

  [[nodiscard]] Bytes source_of(const SendRecv& move) const;
  [[nodiscard]] std::span<std::byte> target_of(const SendRecv& move) const;
  /// `own` is the source or the target.
  [[nodiscard]] PrivateBytes bytes_of(const SendRecv& move, Bytes own) const;
  void register_whole(std::vector<Bytes> blocks, Transfer::Direction direction);
  void on_complete() noexcept override;

  TeamState& team_state_;
  Rma& rma_;
  const Memory memory_;
  const std::size_t element_size_;
  const std::size_t landing_size_;
  std::unique_ptr<std::byte[]> landing_;
  Staging staging_;
  std::map<Pe, Addresses> peers_;  // by rank
  CompletionData own_step_{};
  std::size_t unread_ = 0;
  bool has_begun_ = false;
  bool has_registered_ = false;
};

}  // namespace lamellar::detail
