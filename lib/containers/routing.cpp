#include "lib/containers/routing.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <memory>
#include <vector>

#include <lamellar/world.hpp>

#include "lib/containers/sieve.hpp"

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

/// One bucket for each member, side by side. Each is delivered whenever it is full.
template <class Offset, Origins Kept>
class Buckets {
 public:
  Buckets(ArrayRef array, std::size_t capacity, FunctionRef<void(const Bucket&)> deliver)
      : part_(array.part),
        first_index_(array.view.begin),
        capacity_(capacity),
        deliver_(deliver),
        offsets_(std::make_unique_for_overwrite<Offset[]>(part_.layout.members() * capacity)),
        origins_(std::make_unique_for_overwrite<std::uint32_t[]>(
            Kept == Origins::kept ? part_.layout.members() * capacity : 0)),
        cursors_(part_.layout.members()),
        sieve_(capacity >= 2 * Sieve::capacity && Sieve::suits(part_.layout)
                   ? std::make_unique<Sieve>()
                   : nullptr) {
    for (std::size_t owner = 0; owner < cursors_.size(); ++owner) {
      cursors_[owner] = {owner * capacity, (owner + 1) * capacity};
    }
  }

  void route(const Indices& indices, Slice positions) {
    // Origins take 32 bits, so a longer list is routed in stretches.
    constexpr std::size_t stretch = std::numeric_limits<std::uint32_t>::max();
    const Group& group = part_.group();
    for (first_origin_ = positions.begin; first_origin_ < positions.end; first_origin_ += stretch) {
      const std::size_t end = std::min(positions.end, first_origin_ + stretch);
      for_each_block(indices, first_origin_, end, [this](std::size_t position, IndexBlock block) {
        const auto origin = static_cast<std::uint32_t>(position - first_origin_);
        if (sieve_) return sift(block, origin);
        part_.layout.with_locator([&](auto locator) { add(block, origin, locator); });
      });
      // This PE's own comes last, so that the others can work meanwhile.
      for (std::size_t turn = 1; turn <= group.size; ++turn)
        deliver((group.my_rank + turn) % group.size);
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

  void sift(IndexBlock block, std::uint32_t origin) {
    for (std::size_t done = 0; done < block.size(); done += Sieve::capacity) {
      sieve_->load(part_.layout,
                   block.subspan(done, std::min(Sieve::capacity, block.size() - done)),
                   first_index_);
      for (std::uint32_t owner = 0; owner < cursors_.size(); ++owner) {
        Cursor& cursor = cursors_[owner];
        cursor.next += sieve_->take(owner, &offsets_[cursor.next],
                                    Kept == Origins::kept ? &origins_[cursor.next] : nullptr,
                                    origin + static_cast<std::uint32_t>(done));
        if (cursor.end - cursor.next < Sieve::capacity) deliver(owner);
      }
    }
  }

  [[gnu::noinline]] void deliver(Pe owner) {
    const std::size_t first = owner * capacity_;
    const std::size_t count = std::exchange(cursors_[owner].next, first) - first;
    if (count == 0) return;
    deliver_(
        {.owner = owner,
         .offsets = {reinterpret_cast<const std::byte*>(&offsets_[first]), count, sizeof(Offset)},
         .origins = Kept == Origins::kept ? std::span(&origins_[first], count)
                                          : std::span<std::uint32_t>(),
         .first_origin = first_origin_});
  }

  const ArrayPart& part_;
  const std::size_t first_index_;
  const std::size_t capacity_;
  const FunctionRef<void(const Bucket&)> deliver_;
  const std::unique_ptr<Offset[]> offsets_;
  const std::unique_ptr<std::uint32_t[]> origins_;
  std::vector<Cursor> cursors_;
  const std::unique_ptr<Sieve> sieve_;
  std::size_t first_origin_ = 0;
};

constexpr std::size_t message_bytes = 64'000;

/// Routes the indices at some positions in the list.
template <class Offset>
void route_as(ArrayRef array, const Indices& indices, Slice positions, Origins origins,
              std::size_t value_size, FunctionRef<void(const Bucket&)> deliver) {
  constexpr std::size_t most_in_bucket = 16000;
  constexpr std::size_t most_in_all = std::size_t{1} << 19;
  const std::size_t capacity = std::max<std::size_t>(
      std::min({positions.size(), message_bytes / (sizeof(Offset) + value_size), most_in_bucket,
                most_in_all / array.part.layout.members()}),
      1);
  if (origins == Origins::kept) {
    Buckets<Offset, Origins::kept>(array, capacity, deliver).route(indices, positions);
  } else {
    Buckets<Offset, Origins::dropped>(array, capacity, deliver).route(indices, positions);
  }
}

/// Divides the positions of a long list among LAMELLAR_BATCH_OP_THREADS tasks.
void share_out(ArrayRef array, std::size_t count, FunctionRef<void(Slice)> work) {
  constexpr std::size_t least_for_task = std::size_t{1} << 16;
  if (count < 2 * least_for_task) return work({0, count});
  const World& world = *array.part.group().world;
  const std::size_t tasks = std::min(count / least_for_task, world.config().batch_op_threads);
  world.parallel_for(0, tasks, [&](std::size_t task) { work(Slice::share(count, tasks, task)); });
}

std::size_t first_of(const Indices& indices) {
  std::size_t first = 0;
  for_each_block(indices, 0, 1,
                 [&](std::size_t /*position*/, IndexBlock block) { first = block.front(); });
  return first;
}

/// Indices in a row are offsets in a row on each owner.
void route_row(const Layout& layout, View row, std::size_t value_size,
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

void for_each_block(const Indices& indices, std::size_t begin, std::size_t end,
                    FunctionRef<void(std::size_t, IndexBlock)> visit) {
  if (indices.width == sizeof(std::uint64_t) && indices.step == 1) {
    visit(begin, IndexBlock(static_cast<const std::uint64_t*>(indices.data) + begin, end - begin));
    return;
  }
  std::array<std::uint64_t, 512> room;  // NOLINT(*-member-init): filled as used
  for (; begin < end; begin += room.size()) {
    const std::span block = std::span(room).first(std::min(room.size(), end - begin));
    if (indices.width == 1) widen<std::int8_t>(indices, begin, block);
    if (indices.width == 2) widen<std::int16_t>(indices, begin, block);
    if (indices.width == 4) widen<std::int32_t>(indices, begin, block);
    if (indices.width == 8) widen<std::int64_t>(indices, begin, block);
    visit(begin, block);
  }
}

void check_range(ArrayRef array, const Indices& indices) {
  const std::size_t size = array.view.size;
  if (indices.in_a_row) return check_within(first_of(indices), indices.count, size);
  const std::size_t count = indices.step == 0 ? 1 : indices.count;
  std::atomic<bool> any_bad{false};
  share_out(array, count, [&](Slice share) {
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

void route(ArrayRef array, const Indices& indices, Origins origins, std::size_t value_size,
           FunctionRef<void(const Bucket&)> deliver) {
  const ArrayPart& part = array.part;
  if (indices.count == 1) {
    const Location location = part.layout.locate(array.view.begin + first_of(indices));
    return deliver({location.owner, {.count = 1, .first = location.offset}, {}, 0});
  }
  if (indices.in_a_row) {
    return route_row(part.layout, {array.view.begin + first_of(indices), indices.count}, value_size,
                     deliver);
  }

  const auto route_with = part.offset_size == 1   ? route_as<std::uint8_t>
                          : part.offset_size == 2 ? route_as<std::uint16_t>
                          : part.offset_size == 4 ? route_as<std::uint32_t>
                                                  : route_as<std::uint64_t>;
  share_out(array, indices.count,
            [&](Slice share) { route_with(array, indices, share, origins, value_size, deliver); });
}

}  // namespace lamellar::detail
