#include <numeric>

#include <lamellar/detail/containers/layout.hpp>

namespace lamellar::detail {
namespace {

std::size_t length_dealt(std::size_t size, Distribution distribution) {
  const bool in_turns = spec_of(distribution).kind == DistributionSpec::Kind::cyclic ||
                        spec_of(distribution).kind == DistributionSpec::Kind::block_cyclic;
  // One that is longer than the array deals as one just as long does.
  return in_turns ? std::min(spec_of(distribution).length, std::max<std::size_t>(size, 1)) : 0;
}

}  // namespace

Layout::Layout(std::size_t size, std::size_t members, Distribution distribution,
               const std::vector<std::size_t>& counts)
    : size_(size),
      members_(members),
      block_(length_dealt(size, distribution)),
      share_(size / members),
      longer_(size % members),
      by_members_(members),
      by_short_(std::max<std::size_t>(block_ != 0 ? block_ : share_, 1)),
      by_long_(share_ + 1) {
  if (spec_of(distribution).kind != DistributionSpec::Kind::irregular) return;
  starts_.resize(members + 1);
  std::partial_sum(counts.begin(), counts.end(), starts_.begin() + 1);
}

std::size_t Layout::largest_part() const noexcept {
  std::size_t largest = local_size(0);
  for (Pe rank = 1; rank + 1 < starts_.size(); ++rank)
    largest = std::max(largest, local_size(rank));
  return largest;
}

std::size_t Layout::offset_from(Pe rank, std::size_t index) const noexcept {
  if (block_ == 0) return std::clamp(index, start(rank), start(rank + 1)) - start(rank);
  const std::size_t block = by_short_.divide(index);
  const std::size_t turn = by_members_.divide(block);
  const Pe owner = block - turn * members_;
  return turn * block_ + (rank < owner ? block_ : rank == owner ? index - block * block_ : 0);
}

std::size_t Layout::index_of(Location location) const noexcept {
  if (block_ == 0) return start(location.owner) + location.offset;
  const std::size_t turn = by_short_.divide(location.offset);
  return (turn * (members_ - 1) + location.owner) * block_ + location.offset;
}

void Layout::for_each_share(View indices, FunctionRef<void(Pe, View)> visit) const {
  if (indices.size == 0) return;
  Pe rank = locate(indices.begin).owner;
  for (std::size_t left = indices.size; left != 0; rank = (rank + 1) % members_) {
    const View offsets = share(rank, indices);
    if (offsets.size != 0) visit(rank, offsets);
    left -= offsets.size;
  }
}

void Layout::for_each_stretch(Pe rank, View offsets,
                              FunctionRef<void(const Stretch&)> visit) const {
  const bool is_one = is_in_rank_order() || block_ == 1;
  const std::size_t end = offsets.begin + offsets.size;
  for (std::size_t offset = offsets.begin; offset < end;) {
    const std::size_t stop = is_one ? end : std::min(end, (by_short_.divide(offset) + 1) * block_);
    visit({offset, index_of({rank, offset}), stop - offset, 1, block_ == 1 ? members_ : 1});
    offset = stop;
  }
}

}  // namespace lamellar::detail
