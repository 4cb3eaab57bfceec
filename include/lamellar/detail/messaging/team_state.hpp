#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <lamellar/detail/link/run.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Work that has begun and work that has ended. Both only grow.
struct alignas(64) WorkCounter {
  std::atomic<std::uint64_t> started{0};
  std::atomic<std::uint64_t> finished{0};
};

/// The PEs that messages are sent among, as one of them sees it. A Team is a handle to one.
struct TeamState {
  TeamId id = TeamId::world;
  std::size_t size = 0;
  Pe my_rank = 0;                   ///< `size` where this PE is no member.
  std::span<const Pe> world_pes;    ///< By rank.
  std::span<const Pe> by_world_pe;  ///< The ranks, in the order of their world PEs.
  std::vector<Pe> storage;          ///< Of those two, unless this is the world.
  Pinnable* owner = nullptr;        ///< What keeps it alive; null for the world.
  TeamState* whole = nullptr;  ///< The world's, which counts this one's messages too; null there.
  /// What each layer keeps for the team, like the attributes of an MPI communicator. An entry is
  /// reached through its type, so code cannot get at that of a layer whose headers it may not
  /// include.
  std::array<void*, 5> attributes{};

  /// This PE's messages, counted when they leave their buffer and when word of their end is back.
  WorkCounter messages;

  template <class Layer>
  [[nodiscard]] Layer& attribute() const noexcept {
    return *static_cast<Layer*>(std::get<Layer::team_attribute>(attributes));
  }
  template <class Layer>
  void set_attribute(Layer& layer) noexcept {
    std::get<Layer::team_attribute>(attributes) = &layer;
  }

  /// Sets the members, as the world PE `my_pe` sees them.
  void enrol(std::vector<Pe> members, Pe my_pe);

  /// Throws Error on a PE that is no member.
  void require_member() const {
    if (my_rank == size) [[unlikely]] {
      throw_not_member();
    }
  }

  /// `size` for a PE that is no member.
  [[nodiscard]] Pe rank_of(Pe world_pe) const noexcept {
    return whole == nullptr && world_pe < size ? world_pe : search_rank(world_pe);
  }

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

  [[nodiscard]] LAMELLAR_EXPORT Pe search_rank(Pe world_pe) const noexcept;
  [[noreturn]] LAMELLAR_EXPORT void throw_bad_rank(Pe rank) const;
  [[noreturn]] LAMELLAR_EXPORT void throw_not_member() const;
};

/// The calling thread's World, for the calls that are given none. Throws Error if there is none.
LAMELLAR_EXPORT TeamState& current_world();

}  // namespace lamellar::detail
