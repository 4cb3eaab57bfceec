#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <memory>

#include "lib/containers/array/bins.hpp"
#include "lib/containers/array/handover.hpp"
#include "lib/containers/array/simd_partitioner.hpp"

namespace lamellar::detail {

/// Deals the positions of a list to the tasks that route it, a chunk at a time and in rising order.
/// A worker that starts late, or has more to apply, then routes less.
class alignas(64) Chunks {
 public:
  explicit Chunks(std::size_t count) noexcept : count_(count) {}

  [[nodiscard]] bool is_done() const noexcept {
    return next_.load(std::memory_order_relaxed) >= count_;
  }

  /// Empty at the end.
  Slice take() noexcept {
    if (is_done()) return {};
    // Relaxed is enough, as a claim carries no data.
    const std::size_t begin = next_.fetch_add(size, std::memory_order_relaxed);
    return {std::min(begin, count_), std::min(begin + size, count_)};
  }

 private:
  static constexpr std::size_t size = 64 * SimdPartitioner::capacity;

  const std::size_t count_;
  std::atomic<std::size_t> next_{0};
};

/// A task's part in routing a batch.
struct Turn {
  Chunks& chunks;
  std::size_t capacity = 0;  ///< The most indices in one bucket.
  bool uses_simd = false;
  Handover* handover = nullptr;  ///< Only with SIMD.
  std::size_t task = 0;
};

/// One bucket for each member, and then for each task of a Handover. Each is delivered whenever it
/// is full.
template <class Offset, Origins Kept>
class Buckets {
  using Lists = Bins<Offset, Kept>;

 public:
  Buckets(ArrayRef array, const Turn& turn, FunctionRef<void(const Bucket&)> deliver)
      : part_(array.part),
        turn_(turn),
        first_index_(array.view.begin),
        deliver_(deliver),
        count_(part_.layout.members() + (turn.handover != nullptr ? turn.handover->size() : 0)),
        memory_(std::make_unique_for_overwrite<std::uint64_t[]>(
            Lists::words_for(count_, turn.capacity))),
        bins_(count_, turn.capacity, memory_.get()),
        partitioner_(turn.uses_simd ? std::make_unique<SimdPartitioner>() : nullptr) {}

  void for_each_bucket(const Indices& indices) {
    for (Slice chunk = turn_.chunks.take(); chunk.size() != 0; chunk = turn_.chunks.take()) {
      // Origins take 32 bits, so a longer list is routed in stretches.
      if (chunk.end - first_origin_ > std::numeric_limits<std::uint32_t>::max()) {
        deliver_all();
        first_origin_ = chunk.begin;
      }
      for_each_block(indices, chunk.begin, chunk.end,
                     [this](std::size_t position, IndexBlock block) {
                       const auto origin = static_cast<std::uint32_t>(position - first_origin_);
                       partitioner_ ? partition_block(block, origin) : locate_block(block, origin);
                     });
    }
    deliver_all();
  }

 private:
  /// This PE's own comes last, so that the others can work meanwhile.
  void deliver_all() {
    const TeamState& team = part_.team_state();
    for (std::size_t turn = 1; turn <= team.size; ++turn)
      deliver((team.my_rank + turn) % team.size);
    for (std::size_t bin = team.size; bin < count_; ++bin) deliver(bin);
  }

  template <class Locate>
  void add(std::size_t count, std::uint32_t origin, Locate locate) {
    const auto entry_at = [=](std::size_t i) -> typename Lists::Entry {
      const auto location = locate(i);
      return {location.owner, location.offset, origin + static_cast<std::uint32_t>(i)};
    };
    bins_.add(count, entry_at, [this](Pe owner) { deliver(owner); });
  }

  void locate_block(IndexBlock block, std::uint32_t origin) {
    constexpr std::size_t at_once = 128;
    std::array<Location, at_once> located;  // NOLINT(*-member-init): filled as used
    for (std::size_t done = 0; done < block.size(); done += at_once, origin += at_once) {
      const std::size_t count = std::min(at_once, block.size() - done);
      part_.layout.with_locator([&, first = first_index_](auto locator) {
        for (std::size_t i = 0; i < count; ++i) located[i] = locator(first + block[done + i]);
      });
      add(count, origin, [&located](std::size_t i) { return located[i]; });
    }
  }

  void partition_block(IndexBlock block, std::uint32_t origin) {
    constexpr std::size_t at_once = SimdPartitioner::capacity;
    const auto members = static_cast<std::uint32_t>(part_.layout.members());
    const auto own = static_cast<std::uint32_t>(part_.team_state().my_rank);
    const bool is_split = turn_.handover != nullptr;
    const bool takes = count_ - (is_split ? 1 : 0) <= SimdPartitioner::most_passes() &&
                       turn_.capacity >= 2 * at_once;
    SimdPartitioner& loaded = *partitioner_;
    for (std::size_t done = 0; done < block.size(); done += at_once, origin += at_once) {
      const std::size_t count = std::min(at_once, block.size() - done);
      loaded.load(part_.layout, block.subspan(done, count), first_index_);
      if (is_split)
        loaded.split(own, {part_.lock.finder().shift, turn_.handover->size() - 1}, members);
      if (!takes) {
        add(count, origin, [&loaded](std::size_t i) { return loaded[i]; });
        continue;
      }
      for (std::uint32_t bin = 0; bin < count_; ++bin) {
        const auto fill = [&](Offset* offsets, std::uint32_t* origins) {
          return loaded.take(bin, offsets, origins, origin);
        };
        if ((bin != own || !is_split) && bins_.append(bin, fill) < at_once) deliver(bin);
      }
    }
  }

  [[gnu::noinline]] void deliver(std::size_t bin) {
    if (bins_.is_empty(bin)) return;
    Bucket bucket = bins_.take(bin);
    bucket.first_origin = first_origin_;
    const TeamState& team = part_.team_state();
    if (bin < team.size) return deliver_(bucket);
    bucket.owner = team.my_rank;
    bucket.stripes = {bin - team.size, turn_.handover->size()};
    bucket.stripes.first == turn_.task ? deliver_(bucket) : turn_.handover->leave(bucket);
    turn_.handover->collect(turn_.task);
  }

  const ArrayPart& part_;
  const Turn turn_;
  const std::size_t first_index_;
  const FunctionRef<void(const Bucket&)> deliver_;
  const std::size_t count_;
  const std::unique_ptr<std::uint64_t[]> memory_;
  Lists bins_;
  const std::unique_ptr<SimdPartitioner> partitioner_;
  std::size_t first_origin_ = 0;
};

}  // namespace lamellar::detail
