#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <vector>

#include <lamellar/detail/routing.hpp>

namespace lamellar::detail {
namespace {

using Block = std::span<const std::uint64_t>;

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

/// Calls `visit(position, block)` with the indices from `begin` up to `end`, as 64 bits each.
void for_each_block(const Indices& indices, std::size_t begin, std::size_t end,
                    FunctionRef<void(std::size_t, Block)> visit) {
  if (indices.width == sizeof(std::uint64_t) && indices.step == 1) {
    visit(begin, Block(static_cast<const std::uint64_t*>(indices.data) + begin, end - begin));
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

void check_range(const Indices& indices, std::size_t size) {
  for_each_block(indices, 0, indices.count, [&](std::size_t /*position*/, Block block) {
    // Sign bits, not comparisons, so that the loop is vectorised on every x86-64.
    std::uint64_t signs = 0;
    const std::uint64_t last = size - 1;
    for (const std::uint64_t index : block) signs |= index | (last - index);
    if (signs >> 63 == 0) return;
    const std::uint64_t bad =
        *std::ranges::find_if(block, [=](std::uint64_t index) { return index >= size; });
    throw_bad_index(
        indices.is_signed ? static_cast<long double>(static_cast<std::int64_t>(bad)) : bad, size);
  });
}

/// One bucket for each member, side by side. Each is delivered whenever it is full.
template <class Offset, Origins Kept>
class Buckets {
 public:
  Buckets(const ArrayPart& part, std::size_t capacity, FunctionRef<void(const Bucket&)> deliver)
      : part_(part),
        capacity_(capacity),
        deliver_(deliver),
        offsets_(std::make_unique_for_overwrite<Offset[]>(part.layout.members() * capacity)),
        origins_(std::make_unique_for_overwrite<std::uint32_t[]>(
            Kept == Origins::kept ? part.layout.members() * capacity : 0)),
        cursors_(part.layout.members()) {
    for (std::size_t owner = 0; owner < cursors_.size(); ++owner) {
      cursors_[owner] = {owner * capacity, (owner + 1) * capacity};
    }
  }

  void route(const Indices& indices) {
    // Origins take 32 bits, so a longer list is routed in stretches.
    constexpr std::size_t stretch = std::numeric_limits<std::uint32_t>::max();
    const Group& group = part_.group();
    for (; first_origin_ < indices.count; first_origin_ += stretch) {
      const std::size_t end = std::min(indices.count, first_origin_ + stretch);
      for_each_block(indices, first_origin_, end, [this](std::size_t position, Block block) {
        const auto origin = static_cast<std::uint32_t>(position - first_origin_);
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
  void add(Block block, std::uint32_t origin, Locator locator) {
    Offset* const offsets = offsets_.get();
    std::uint32_t* const origins = origins_.get();
    Cursor* const cursors = cursors_.data();
    for (const std::uint64_t index : block) {
      const Location location = locator(index);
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
  const std::size_t capacity_;
  const FunctionRef<void(const Bucket&)> deliver_;
  const std::unique_ptr<Offset[]> offsets_;
  const std::unique_ptr<std::uint32_t[]> origins_;
  std::vector<Cursor> cursors_;
  std::size_t first_origin_ = 0;
};

template <class Offset>
void route_as(const ArrayPart& part, const Indices& indices, Origins origins,
              std::size_t value_size, FunctionRef<void(const Bucket&)> deliver) {
  constexpr std::size_t message_bytes = 64'000;
  constexpr std::size_t most_in_bucket = 8000;
  constexpr std::size_t most_in_all = std::size_t{1} << 19;
  const std::size_t capacity =
      std::max<std::size_t>(std::min({indices.count, message_bytes / (sizeof(Offset) + value_size),
                                      most_in_bucket, most_in_all / part.layout.members()}),
                            1);
  if (origins == Origins::kept) {
    Buckets<Offset, Origins::kept>(part, capacity, deliver).route(indices);
  } else {
    Buckets<Offset, Origins::dropped>(part, capacity, deliver).route(indices);
  }
}

}  // namespace

void route(const ArrayPart& part, Indices indices, Origins origins, std::size_t value_size,
           FunctionRef<void(const Bucket&)> deliver) {
  check_range(indices, part.layout.size());
  const auto route_with = part.offset_size == 1   ? route_as<std::uint8_t>
                          : part.offset_size == 2 ? route_as<std::uint16_t>
                          : part.offset_size == 4 ? route_as<std::uint32_t>
                                                  : route_as<std::uint64_t>;
  route_with(part, indices, origins, value_size, deliver);
}

}  // namespace lamellar::detail
