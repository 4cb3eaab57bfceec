// Ranges of an array as one-sided puts and gets: one for each owner.
#include <cstring>
#include <vector>

#include <lamellar/detail/containers/array_operation.hpp>

#include "lib/containers/fan_out.hpp"
#include "lib/objects/input_snapshot.hpp"
#include "lib/objects/window.hpp"

namespace lamellar::detail {
namespace {

/// One owner's share of a range.
struct Share {
  ArrayPart& part;
  View range;
  Pe owner;
  View offsets;

  [[nodiscard]] Place place() const {
    return {part, part.team_state().world_pes[owner], offsets.begin * part.element_size};
  }
  [[nodiscard]] std::size_t bytes() const { return offsets.size * part.element_size; }

  /// Where its first element is in the caller's memory.
  [[nodiscard]] std::size_t start() const {
    return (part.layout.index_of({owner, offsets.begin}) - range.begin) * part.element_size;
  }

  /// Calls `copy(in_share, in_range, bytes)` with byte offsets, for all its elements.
  template <class Copy>
  void for_each_run(Copy copy) const {
    part.layout.for_each_run({owner, offsets, range.begin}, part.element_size, copy);
  }
};

/// A share that is not one run in the caller's memory passes through a copy of at most this size.
constexpr std::size_t most_packed = std::size_t{256} << 10;

Future<void> for_each_share(ArrayPart& part, View range,
                            FunctionRef<Future<void>(const Share&)> start) {
  const std::size_t most = part.layout.is_in_rank_order()
                               ? range.size
                               : std::max<std::size_t>(most_packed / part.element_size, 1);
  return start_all([&](std::vector<Future<void>>& started) {
    if (range.size > 1) {
      await_peers(part, [&](FunctionRef<void(Pe)> name) {
        part.layout.for_each_share(range, [&](Pe owner, View offsets) {
          if (offsets.size != 0) name(part.team_state().world_pes[owner]);
        });
      });
    }
    part.layout.for_each_share(range, [&](Pe owner, View offsets) {
      for (std::size_t at = 0; at < offsets.size; at += most) {
        started.push_back(
            start({part, range, owner, {offsets.begin + at, std::min(most, offsets.size - at)}}));
      }
    });
  });
}

}  // namespace

Future<void> put_elements(ArrayPart& part, View indices, const void* values) {
  const InputSnapshot input(part, values, indices.size * part.element_size);
  const std::byte* const from = input.data();
  std::vector<std::byte> packed;
  return for_each_share(part, indices, [&](const Share& share) {
    if (part.layout.is_in_rank_order())
      return put_snapshot(share.place(), {from + share.start(), share.bytes()});
    packed.resize(share.bytes());
    share.for_each_run([&](std::size_t in_share, std::size_t in_range, std::size_t bytes) {
      std::memcpy(&packed[in_share], from + in_range, bytes);
    });
    return put_snapshot(share.place(), packed);
  });
}

Future<void> put_borrowed_elements(ArrayPart& part, View indices, const void* values) {
  const Bytes from(static_cast<const std::byte*>(values), indices.size * part.element_size);
  if (!part.layout.is_in_rank_order() || part.overlaps(from))
    return put_elements(part, indices, values);
  return for_each_share(part, indices, [&](const Share& share) {
    return put_borrowed(share.place(), from.subspan(share.start(), share.bytes()));
  });
}

Future<void> get_elements(ArrayPart& part, View indices, void* values) {
  auto* const to = static_cast<std::byte*>(values);
  return for_each_share(part, indices, [&](const Share& share) {
    if (part.layout.is_in_rank_order())
      return get_bytes(share.place(), {to + share.start(), share.bytes()});
    std::vector<std::byte> packed(share.bytes());
    Future<void> got = get_bytes(share.place(), packed);
    return transform(std::move(got), [to, share, packed = std::move(packed)] {
      share.for_each_run([&](std::size_t in_share, std::size_t in_range, std::size_t bytes) {
        std::memcpy(to + in_range, &packed[in_share], bytes);
      });
    });
  });
}

}  // namespace lamellar::detail
