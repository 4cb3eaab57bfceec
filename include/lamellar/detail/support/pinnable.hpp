#pragma once

#include <cstdint>

#include <lamellar/pe.hpp>

namespace lamellar::detail {

struct TeamState;

/// Names a distributed object on every PE.
enum class ObjectId : std::uint64_t {};

/// What a handle in a message refers to. A batch pins each such object once at its sender, and
/// the pin lasts until the receiver gives it back.
class Pinnable {
 public:
  [[nodiscard]] ObjectId id() const noexcept { return id_; }

  /// The caller holds a handle or a pin already.
  virtual void pin() noexcept = 0;
  virtual void unpin() noexcept = 0;

  /// Throws Error if it would mean nothing on that world PE.
  virtual void check_receiver(Pe pe) const = 0;
  /// Whether that is sure to pass for every member of the team.
  [[nodiscard]] virtual bool may_go_to_all_of(const TeamState& team) const noexcept = 0;

 protected:
  Pinnable() = default;
  ~Pinnable() = default;

  ObjectId id_{};
};

/// An object that the batch being read has pinned.
struct Pin {
  ObjectId id{};
  Pinnable* object = nullptr;
  bool returnable = false;  ///< The lender's pin goes back when the batch is done.
  std::uint32_t lender = 0;
};

}  // namespace lamellar::detail
