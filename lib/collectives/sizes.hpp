// The sizes at which a collective changes its plan.
#pragma once

#include <algorithm>
#include <memory>

#include "lib/collectives/direct_copies.hpp"

namespace lamellar::detail {

/// From this many bytes, bandwidth matters more than the number of steps.
inline constexpr std::size_t bulk_bytes = std::size_t{16} << 10;

/// The same for one entry of an all-to-all, which then goes straight to its receiver.
inline constexpr std::size_t direct_bytes = 512;

/// From this many, copying straight between members is worth its extra messages.
inline constexpr std::size_t least_lent = std::size_t{64} << 10;

/// With its headers a segment fills a buffer.
inline constexpr std::size_t segment_bytes = (std::size_t{128} << 10) - 128;

/// A staging buffer stays in a core's cache, beside the elements that pass through it.
inline constexpr std::size_t staged_bytes = std::size_t{256} << 10;

inline Bulk bulk_of(std::uint64_t count, std::size_t element_size) {
  return {count, std::max<std::uint64_t>(segment_bytes / element_size, 1), {}};
}

/// Prepares direct copies, where the elements are worth it.
inline Bulk with_direct_copies(Bulk bulk, TeamState& team, Collective& collective,
                               std::unique_ptr<DirectCopies>& direct) {
  if (const std::span elements = collective.lendable(); elements.size() >= least_lent) {
    bulk.copy_mode = [&team](Pe rank) {
      return team.attribute<Rma>().direct_copy_mode(team.world_pes[rank]);
    };
    bulk.is_staged = [&team](Pe rank) {
      return team.attribute<Rma>().maps_heap(team.world_pes[rank]);
    };
    bulk.staged_segment = std::max<std::uint64_t>(staged_bytes / (elements.size() / bulk.count), 1);
    direct = std::make_unique<DirectCopies>(team, elements, bulk);
  }
  return bulk;
}

}  // namespace lamellar::detail
