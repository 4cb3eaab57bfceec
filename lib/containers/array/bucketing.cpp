#include "lib/containers/array/bucketing.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <lamellar/config.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

#include "lib/containers/array/buckets.hpp"
#include "lib/containers/array/simd_partitioner.hpp"
#include "lib/containers/fan_out.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {
namespace {

template <class Narrow, class Unsigned = std::make_unsigned_t<Narrow>>
void widen(const Indices& indices, std::size_t first, std::span<std::uint64_t> out) {
  const auto* bytes = static_cast<const std::byte*>(indices.data);
  for (std::size_t i = 0; i < out.size(); ++i) {
    Narrow index;
    std::memcpy(&index, bytes + (first + i) * indices.step * sizeof index, sizeof index);
    // A negative index becomes one that is out of any range.
    out[i] = indices.is_signed ? static_cast<std::uint64_t>(index) : static_cast<Unsigned>(index);
  }
}

constexpr std::size_t message_bytes = 64'000;

/// How many of a list's indices a bucket takes.
std::size_t bucket_capacity(const ArrayPart& part, std::size_t count, std::size_t value_size) {
  // Just below powers of two, as buffers have such sizes and a bucket has a header.
  constexpr std::size_t most_in_bucket = 16'000;
  constexpr std::size_t most_in_all = 500'000;
  return std::max<std::size_t>(std::min({count, message_bytes / (part.offset_size + value_size),
                                         most_in_bucket, most_in_all / part.layout.members()}),
                               1);
}

/// Routes those of the indices that fall to a task.
template <class Offset>
void bucket_as(ArrayRef array, const Indices& indices, const Turn& turn, Origins origins,
               FunctionRef<void(const Bucket&)> deliver) {
  if (origins == Origins::kept) {
    Buckets<Offset, Origins::kept>(array, turn, deliver).for_each_bucket(indices);
  } else {
    Buckets<Offset, Origins::dropped>(array, turn, deliver).for_each_bucket(indices);
  }
}

/// For a list that is short, or much shorter than that of the members, where a bin for each would
/// cost more than all the rest.
void bucket_by_sorting(ArrayRef array, const Indices& indices, Origins origins,
                       std::size_t capacity, FunctionRef<void(const Bucket&)> deliver) {
  struct Entry {
    Location location;
    std::uint32_t origin;
  };
  std::vector<Entry> entries;
  entries.reserve(indices.count);
  for_each_block(indices, 0, indices.count, [&](std::size_t /*position*/, IndexBlock block) {
    for (const std::uint64_t index : block) {
      entries.push_back({array.part.layout.locate(array.view.begin + index),
                         static_cast<std::uint32_t>(entries.size())});
    }
  });
  std::ranges::sort(entries, {}, [](const Entry& entry) {
    return std::pair(entry.location.owner, entry.origin);
  });
  static_assert(std::endian::native == std::endian::little);
  const std::size_t width = array.part.offset_size;
  std::vector<std::byte> offsets(capacity * width);
  std::vector<std::uint32_t> kept;
  if (origins == Origins::kept) kept.reserve(capacity);
  for (auto entry = entries.begin(); entry != entries.end();) {
    const Pe owner = entry->location.owner;
    std::size_t count = 0;
    for (; entry != entries.end() && entry->location.owner == owner && count < capacity; ++entry) {
      std::memcpy(&offsets[count++ * width], &entry->location.offset, width);
      if (origins == Origins::kept) kept.push_back(entry->origin);
    }
    deliver({owner, {offsets.data(), count, width}, kept, 0});
    kept.clear();
  }
}

std::size_t first_of(const Indices& indices) {
  std::size_t first = 0;
  for_each_block(indices, 0, 1,
                 [&](std::size_t /*position*/, IndexBlock block) { first = block.front(); });
  return first;
}

/// Indices in a row are offsets in a row on each owner.
void bucket_row(const Layout& layout, View row, std::size_t value_size,
                FunctionRef<void(const Bucket&)> deliver) {
  const std::size_t capacity =
      std::max<std::size_t>(message_bytes / std::max<std::size_t>(value_size, 1), 1);
  std::vector<std::uint32_t> origins;
  // So much at a time that every owner gets a bucket, and that origins fit 32 bits.
  const std::size_t most =
      std::min<std::size_t>(capacity * layout.members(), std::numeric_limits<std::uint32_t>::max());
  for (std::size_t done = 0; done < row.size; done += most) {
    layout.for_each_share({row.begin + done, std::min(most, row.size - done)}, [&](Pe owner,
                                                                                   View share) {
      for (std::size_t at = 0; at < share.size; at += capacity) {
        const View offsets{share.begin + at, std::min(capacity, share.size - at)};
        const std::size_t first = layout.index_of({owner, offsets.begin});
        origins.clear();
        if (!layout.is_in_rank_order()) {
          layout.for_each_stretch(owner, offsets, [&](const Stretch& stretch) {
            for (std::size_t i = 0; i < stretch.count; ++i) {
              origins.push_back(
                  static_cast<std::uint32_t>(stretch.index - first + i * stretch.index_step));
            }
          });
        }
        deliver(
            {owner, {.count = offsets.size, .first = offsets.begin}, origins, first - row.begin});
      }
    });
  }
}

}  // namespace

std::size_t tasks_for(const TeamState& team, std::size_t count) {
  // Each task sends its own buckets, which must not get small.
  const std::size_t least_for_task = std::max(std::size_t{1} << 16, 256 * team.size);
  // A wait for the tasks would let visitors at the entry of a `for_each`.
  if (current_no_suspend_scope != nullptr) return 1;
  return std::clamp<std::size_t>(count / least_for_task, 1,
                                 team.attribute<Messenger>().config().batch_op_threads);
}

void for_each_block(const Indices& indices, std::size_t begin, std::size_t end,
                    FunctionRef<void(std::size_t, IndexBlock)> visit) {
  if (indices.width == sizeof(std::uint64_t) && indices.step == 1) {
    visit(begin, IndexBlock(static_cast<const std::uint64_t*>(indices.data) + begin, end - begin));
    return;
  }
  std::array<std::uint64_t, 512> room;  // NOLINT(*-member-init): filled as used
  for (; begin < end; begin += room.size()) {
    const std::span block = std::span(room).first(std::min(room.size(), end - begin));
    const auto widen_block = indices.width == 1   ? widen<std::int8_t>
                             : indices.width == 2 ? widen<std::int16_t>
                             : indices.width == 4 ? widen<std::int32_t>
                                                  : widen<std::int64_t>;
    widen_block(indices, begin, block);
    visit(begin, block);
  }
}

void check_range(ArrayRef array, const Indices& indices) {
  const std::size_t size = array.view.size;
  if (indices.in_a_row) return check_within(first_of(indices), indices.count, size);
  const std::size_t count = indices.step == 0 ? 1 : indices.count;
  std::atomic<bool> any_bad{false};
  const TeamState& team = array.part.team_state();
  const std::size_t tasks = tasks_for(team, count);
  on_workers(team, tasks, [&](std::size_t task) {
    const Slice share = Slice::share(count, tasks, task);
    for_each_block(indices, share.begin, share.end,
                   [&](std::size_t /*position*/, IndexBlock block) {
                     if (any_reaches(block, size)) any_bad = true;
                   });
  });
  if (!any_bad) return;
  for_each_block(indices, 0, count, [&](std::size_t /*position*/, IndexBlock block) {
    for (const std::uint64_t index : block) {
      if (index >= size) {
        throw_bad_index(
            indices.is_signed ? static_cast<long double>(static_cast<std::int64_t>(index)) : index,
            size);
      }
    }
  });
}

void for_each_bucket(ArrayRef array, const Indices& indices, Origins origins,
                     std::size_t value_size, FunctionRef<void(const Bucket&)> deliver) {
  const ArrayPart& part = array.part;
  if (indices.count == 1) {
    const Location location = part.layout.locate(array.view.begin + first_of(indices));
    return deliver({location.owner, {.count = 1, .first = location.offset}, {}, 0});
  }
  if (indices.in_a_row) {
    return bucket_row(part.layout, {array.view.begin + first_of(indices), indices.count},
                      value_size, deliver);
  }

  const TeamState& team = part.team_state();
  const std::size_t capacity = bucket_capacity(part, indices.count, value_size);
  if (indices.count <= 4 + team.size / 4)
    return bucket_by_sorting(array, indices, origins, capacity, deliver);

  const auto bucket_with = part.offset_size == 1   ? bucket_as<std::uint8_t>
                           : part.offset_size == 2 ? bucket_as<std::uint16_t>
                           : part.offset_size == 4 ? bucket_as<std::uint32_t>
                                                   : bucket_as<std::uint64_t>;
  const std::size_t tasks = tasks_for(team, indices.count);
  const bool uses_simd =
      indices.count >= 2 * SimdPartitioner::capacity && SimdPartitioner::suits(part.layout);
  // In a larger job this PE's own share is small, and any worker applies what the others send.
  constexpr std::size_t most_with_handover = 8;
  std::optional<Handover> handover;
  if (uses_simd && tasks > 1 && tasks * team.size <= most_with_handover &&
      tasks <= part.lock.size())
    handover.emplace(std::bit_floor(tasks), deliver);
  Chunks chunks(indices.count);
  const auto take_turn = [&](std::size_t task) {
    if (chunks.is_done()) return;  // a task that starts late needs no bins
    const Turn turn{.chunks = chunks,
                    .capacity = capacity,
                    .uses_simd = uses_simd,
                    .handover = handover ? &*handover : nullptr,
                    .task = task};
    bucket_with(array, indices, turn, origins, deliver);
  };
  on_workers(team, tasks, take_turn, MainHelps::no);
  for (std::size_t task = 0; handover && task < tasks; ++task) handover->collect(task);
}

}  // namespace lamellar::detail
