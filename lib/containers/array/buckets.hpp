#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "lib/containers/array/bucketing.hpp"
#include "lib/containers/array/simd_partitioner.hpp"
#include "lib/containers/array/stripes.hpp"

namespace lamellar::detail {

/// A task's part in routing a batch.
struct Turn {
  Slice positions;
  std::size_t capacity = 0;  ///< The most indices in one bucket.
  bool uses_simd = false;    ///< With a SimdPartitioner.
  Stripes* stripes =
      nullptr;  ///< Null unless this PE's part is divided. Only the SIMD partitioner does so.
  std::size_t task = 0;
  std::size_t tasks = 1;
};

/// One bucket for each member and then each stripe, side by side. Each is delivered whenever it is
/// full.
template <class Offset, Origins Kept>
class Buckets {
 public:
  Buckets(ArrayRef array, const Turn& turn, FunctionRef<void(const Bucket&)> deliver)
      : part_(array.part),
        turn_(turn),
        first_index_(array.view.begin),
        deliver_(deliver),
        cursors_(part_.layout.members() + (turn.stripes != nullptr ? turn.stripes->size() : 0)),
        offsets_(std::make_unique_for_overwrite<Offset[]>(cursors_.size() * turn.capacity)),
        origins_(std::make_unique_for_overwrite<std::uint32_t[]>(
            Kept == Origins::kept ? cursors_.size() * turn.capacity : 0)),
        partitioner_(turn.uses_simd ? std::make_unique<SimdPartitioner>() : nullptr) {
    for (std::size_t owner = 0; owner < cursors_.size(); ++owner) {
      cursors_[owner] = {owner * turn.capacity, (owner + 1) * turn.capacity};
    }
  }

  void for_each_bucket(const Indices& indices) {
    const Slice positions = turn_.positions;
    // Origins take 32 bits, so a longer list is routed in stretches.
    constexpr std::size_t stretch = std::numeric_limits<std::uint32_t>::max();
    const TeamState& team = part_.team_state();
    for (first_origin_ = positions.begin; first_origin_ < positions.end; first_origin_ += stretch) {
      const std::size_t end = std::min(positions.end, first_origin_ + stretch);
      for_each_block(indices, first_origin_, end, [this](std::size_t position, IndexBlock block) {
        const auto origin = static_cast<std::uint32_t>(position - first_origin_);
        if (partitioner_) return partition_block(block, origin);
        part_.layout.with_locator([&](auto locator) { add(block, origin, locator); });
      });
      // This PE's own comes last, so that the others can work meanwhile.
      for (std::size_t turn = 1; turn <= team.size; ++turn)
        deliver((team.my_rank + turn) % team.size);
      for (std::size_t bucket = team.size; bucket < cursors_.size(); ++bucket) deliver(bucket);
    }
  }

 private:
  struct Cursor {
    std::size_t next;
    std::size_t end;
  };

  template <class Locator>
  void add(IndexBlock block, std::uint32_t origin, Locator locator) {
    Offset* const offsets = offsets_.get();
    std::uint32_t* const origins = origins_.get();
    Cursor* const cursors = cursors_.data();
    const std::size_t first_index = first_index_;
    for (const std::uint64_t index : block) {
      const Location location = locator(first_index + index);
      Cursor& cursor = cursors[location.owner];
      const std::size_t slot = cursor.next;
      cursor.next = slot + 1;
      offsets[slot] = static_cast<Offset>(location.offset);
      if constexpr (Kept == Origins::kept) origins[slot] = origin++;
      if (slot + 1 == cursor.end) [[unlikely]] {
        deliver(location.owner);
      }
    }
  }

  void partition_block(IndexBlock block, std::uint32_t origin) {
    for (std::size_t done = 0; done < block.size(); done += SimdPartitioner::capacity) {
      partitioner_->load(
          part_.layout,
          block.subspan(done, std::min(SimdPartitioner::capacity, block.size() - done)),
          first_index_);
      const auto own = static_cast<std::uint32_t>(part_.team_state().my_rank);
      if (turn_.stripes != nullptr) {
        partitioner_->split(own, turn_.stripes->finder(),
                            static_cast<std::uint32_t>(part_.layout.members()));
      }
      for (std::uint32_t owner = 0; owner < cursors_.size(); ++owner) {
        if (turn_.stripes != nullptr && owner == own) continue;
        Cursor& cursor = cursors_[owner];
        cursor.next += partitioner_->take(owner, &offsets_[cursor.next],
                                          Kept == Origins::kept ? &origins_[cursor.next] : nullptr,
                                          origin + static_cast<std::uint32_t>(done));
        if (cursor.end - cursor.next < SimdPartitioner::capacity) deliver(owner);
      }
    }
  }

  [[gnu::noinline]] void deliver(Pe owner) {
    const std::size_t first = owner * turn_.capacity;
    const std::size_t count = std::exchange(cursors_[owner].next, first) - first;
    if (count == 0) return;
    Bucket bucket{
        .owner = owner,
        .offsets = {reinterpret_cast<const std::byte*>(&offsets_[first]), count, sizeof(Offset)},
        .origins =
            Kept == Origins::kept ? std::span(&origins_[first], count) : std::span<std::uint32_t>(),
        .first_origin = first_origin_};
    const TeamState& team = part_.team_state();
    if (owner < team.size) return deliver_(bucket);
    bucket.owner = team.my_rank;
    bucket.stripe = owner - team.size;
    if (*bucket.stripe % turn_.tasks == turn_.task) {
      deliver_(bucket);
    } else {
      turn_.stripes->leave(*bucket.stripe, bucket);
    }
    turn_.stripes->collect(turn_.task, turn_.tasks);
  }

  const ArrayPart& part_;
  const Turn turn_;
  const std::size_t first_index_;
  const FunctionRef<void(const Bucket&)> deliver_;
  std::vector<Cursor> cursors_;
  const std::unique_ptr<Offset[]> offsets_;
  const std::unique_ptr<std::uint32_t[]> origins_;
  const std::unique_ptr<SimdPartitioner> partitioner_;
  std::size_t first_origin_ = 0;
};

}  // namespace lamellar::detail
