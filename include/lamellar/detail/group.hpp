#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <lamellar/detail/export.hpp>
#include <lamellar/pe.hpp>

namespace lamellar {
class World;
}  // namespace lamellar

namespace lamellar::detail {

class Collectives;
class Messenger;
class Registry;

/// Work that has begun and work that has ended. Both only grow.
struct Tally {
  std::atomic<std::uint64_t> started{0};
  std::atomic<std::uint64_t> finished{0};
};

enum class GroupId : std::uint32_t { world };

/// The PEs that messages are sent among, as one of them sees it. A Team is a handle to one.
struct Group {
  GroupId id = GroupId::world;
  std::size_t size = 0;
  Pe my_rank = 0;
  std::vector<Pe> world_pes;  ///< By rank.
  Messenger* messenger = nullptr;
  Collectives* collectives = nullptr;
  Registry* registry = nullptr;
  World* world = nullptr;

  /// This PE's messages, counted when they leave their buffer and when word of their end is back.
  alignas(64) Tally messages;

  /// `size` for a PE that is no member.
  [[nodiscard]] LAMELLAR_EXPORT Pe rank_of(Pe world_pe) const noexcept;

  /// Throws Error for a rank that no member has.
  [[nodiscard]] Pe world_pe(Pe rank) const {
    if (rank >= size) [[unlikely]] {
      throw_bad_rank(rank);
    }
    return world_pes[rank];
  }

  /// The world PE of each member in turn. Each starts with its successor, so that when all send to
  /// all they do not press on one PE together.
  [[nodiscard]] Pe staggered(std::size_t turn) const noexcept {
    return world_pes[(my_rank + 1 + turn) % size];
  }

  [[noreturn]] LAMELLAR_EXPORT void throw_bad_rank(Pe rank) const;
};

/// The group with that id on the PE that `known` belongs to.
LAMELLAR_EXPORT Group& find_group(const Group& known, GroupId id);

}  // namespace lamellar::detail
