// On the grid a batch is a *bundle* of parcels. A parcel is the runs from one PE to one other,
// behind a header that reads as an empty run. On the first hop the header names the parcel's
// destination, and on the second its origin.
#pragma once

#include <cstring>

#include "lib/link/batch.hpp"

namespace lamellar::detail {

/// `size` is that of the runs which follow.
inline RunHeader parcel_header(Pe pe, std::size_t size) noexcept {
  const TeamId in_place_of_team{size};
  return RunHeader{CodeId{pe}, in_place_of_team, RunKind::parcel, false, Extent::of(0, 0)};
}

inline Pe pe_of_parcel(const RunHeader& header) noexcept { return static_cast<Pe>(header.handler); }

/// Calls `visit(pe, runs)` for each parcel of a bundle.
template <class Visit>
void for_each_parcel(Bytes bundle, Visit visit) {
  while (!bundle.empty()) {
    RunHeader header;
    std::memcpy(&header, bundle.data(), sizeof header);
    LAMELLAR_ASSERT(header.kind == RunKind::parcel);
    const Bytes runs = bundle.subspan(sizeof header, static_cast<std::size_t>(header.team));
    visit(pe_of_parcel(header), runs);
    bundle = bundle.subspan(sizeof header + runs.size());
  }
}

}  // namespace lamellar::detail
