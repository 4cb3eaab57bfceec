#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <lamellar/detail/export.hpp>
#include <lamellar/pe.hpp>

namespace lamellar {
class World;
struct Config;
}  // namespace lamellar

namespace lamellar::detail {

class Collectives;
class Messenger;
class Pinnable;
class Registry;

/// Work that has begun and work that has ended. Both only grow.
struct alignas(64) Tally {
  std::atomic<std::uint64_t> started{0};
  std::atomic<std::uint64_t> finished{0};
};

/// But for the world's, the id of the group's owner.
enum class GroupId : std::uint64_t { world };

/// The PEs that messages are sent among, as one of them sees it. A Team is a handle to one.
struct Group {
  GroupId id = GroupId::world;
  std::size_t size = 0;
  Pe my_rank = 0;               ///< `size` where this PE is no member.
  std::vector<Pe> world_pes;    ///< By rank.
  std::vector<Pe> by_world_pe;  ///< The ranks, in the order of their world PEs.
  Pinnable* owner = nullptr;    ///< What keeps it alive; null for the world.
  Group* whole = nullptr;       ///< The world's, which counts this one's messages too; null there.
  Messenger* messenger = nullptr;
  Collectives* collectives = nullptr;
  Registry* registry = nullptr;
  World* world = nullptr;
  const Config* config = nullptr;

  /// This PE's messages, counted when they leave their buffer and when word of their end is back.
  Tally messages;

  /// Sets the members, as the world PE `my_pe` sees them.
  void enrol(std::vector<Pe> members, Pe my_pe);

  /// Throws Error on a PE that is no member.
  void require_member() const {
    if (my_rank == size) [[unlikely]] {
      throw_not_member();
    }
  }

  /// `size` for a PE that is no member.
  [[nodiscard]] LAMELLAR_EXPORT Pe rank_of(Pe world_pe) const noexcept;

  /// Throws Error for a rank that no member has.
  [[nodiscard]] Pe world_pe(Pe rank) const {
    if (rank >= size) [[unlikely]] {
      throw_bad_rank(rank);
    }
    return member(rank);
  }

  /// The same for a rank that is known to be good. For the world it spares two dependent loads.
  [[nodiscard]] Pe member(Pe rank) const noexcept {
    if (whole == nullptr) [[likely]] {
      return rank;
    }
    return world_pes[rank];
  }

  /// The world PE of each member in turn. Each starts with its successor, so that when all send to
  /// all they do not press on one PE together.
  [[nodiscard]] Pe staggered(std::size_t turn) const noexcept {
    return world_pes[(my_rank + 1 + turn) % size];
  }

  [[noreturn]] LAMELLAR_EXPORT void throw_bad_rank(Pe rank) const;
  [[noreturn]] LAMELLAR_EXPORT void throw_not_member() const;
};

}  // namespace lamellar::detail
