#include <numeric>
#include <optional>

#include <fmt/format.h>

#include <lamellar/detail/collectives/on_all.hpp>
#include <lamellar/detail/containers/array_operation.hpp>
#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/containers/array/array_lock.hpp"
#include "lib/containers/array/stripes.hpp"
#include "lib/objects/registry.hpp"
#include "lib/objects/window.hpp"

namespace lamellar::detail {
namespace {

std::size_t fewest_bytes_for(std::size_t offsets) {
  std::size_t bytes = 1;
  while (bytes < sizeof(std::size_t) && offsets > std::size_t{1} << (8 * bytes)) bytes *= 2;
  return bytes;
}

void set_kind(ArrayPart& part, ArrayKind kind) {
  part.kind = kind;
  part.lock.set_whole(has_guards(kind));
  if (has_guards(kind)) add_lock(part);
}

Signature signature_of(ArrayType type, std::size_t size, Distribution distribution) {
  const bool has_length = spec_of(distribution).kind == DistributionSpec::Kind::block_cyclic;
  const std::size_t shape = (has_length ? spec_of(distribution).length : 0) * 4 +
                            static_cast<std::size_t>(spec_of(distribution).kind);
  // A prime, so that lengths which differ by a power of two are told apart.
  constexpr std::size_t summaries = 65521;
  return {
      size, 0,
      static_cast<std::uint16_t>(
          (shape % summaries * 5 + static_cast<std::size_t>(type.kind) + type.summary) % summaries),
      Call::make_array};
}

/// Collective. Every member's count, which must add up to the size.
std::vector<std::size_t> irregular_counts(TeamState& team, const Signature& signature,
                                          std::size_t own) {
  barrier(team, signature);
  std::vector<std::size_t> counts = Team(team).async_all_gather(own).get();
  const Uint128 total = std::accumulate(counts.begin(), counts.end(), Uint128{0});
  if (total != signature.size) {
    throw Error(fmt::format(
        "the counts of an irregular distribution add up to {}, but the array's size is {}", total,
        signature.size));
  }
  return counts;
}

}  // namespace

Handle create_array(TeamState& team, ArrayType type, std::size_t size, Distribution distribution) {
  const Signature signature = signature_of(type, size, distribution);
  std::vector<std::size_t> counts;
  if (spec_of(distribution).kind == DistributionSpec::Kind::irregular)
    counts = irregular_counts(team, signature, spec_of(distribution).length);
  return create_with_storage(team, signature, [&]() -> std::unique_ptr<Object> {
    check_storable(size, type.element_size);
    auto part = std::make_unique<ArrayPart>(Layout(size, team.size, distribution, counts),
                                            type.element_size);
    add_window(*part, team.attribute<Registry>().heap(), part->layout.local_size(team.my_rank),
               type.element_size);
    part->offset_size = team.attribute<Messenger>().config().array_index_size == "static"
                            ? sizeof(std::size_t)
                            : fewest_bytes_for(part->layout.largest_part());
    part->pages.watch({part->data, part->size});
    part->lock = stripes_for(team, *part);
    set_kind(*part, type.kind);
    return part;
  });
}

Handle create_array_from(TeamState& team, ArrayType type, std::span<const std::byte> own,
                         Distribution distribution) {
  const Team members(team);
  const std::size_t count = own.size() / type.element_size;
  const std::size_t size = all_reduce_now(team, count, op::sum, Call::make_array);
  const std::size_t first = members.async_exclusive_scan(count, op::sum, 0).get();
  Handle handle = create_array(team, type, size, distribution);
  put_elements(part_of<ArrayPart>(handle), {first, count}, own.data()).get();
  barrier(team, {.call = Call::make_array});
  return handle;
}

Handle convert_array(Handle& handle, ArrayKind kind) {
  static_assert(static_cast<int>(Call::into_global_lock) - static_cast<int>(Call::into_unsafe) ==
                static_cast<int>(ArrayKind::global_lock));
  const auto call = static_cast<Call>(static_cast<int>(Call::into_unsafe) + static_cast<int>(kind));
  return convert_object(handle, call, [&] { set_kind(part_of<ArrayPart>(handle), kind); });
}

void fill_array(const Handle& handle, View view, FunctionRef<void(View)> fill) {
  auto& part = part_of<ArrayPart>(handle);
  const Signature signature{.size = view.size, .call = Call::fill};
  barrier(part.team_state(), signature);
  {
    std::optional<ObjectLockGuard> hold;
    if (has_guards(part.kind)) {
      run_on_all(part.team_state(), signature, [&part] { check_own_guard(part, Access::write); });
      hold.emplace(handle, scope_of(part.kind),
                   part.kind == ArrayKind::global_lock ? Access::collective_write : Access::write);
    }
    const View own = ArrayRef{part, view}.own();
    constexpr std::size_t at_once = 8192;
    for (std::size_t done = 0; done < own.size; done += at_once) {
      part.lock.for_each_piece(own.begin + done, std::min(at_once, own.size - done),
                               [&](std::size_t first, std::size_t count) { fill({first, count}); });
    }
  }
  barrier(part.team_state(), signature);
}

void throw_bad_index(long double index, std::size_t size) {
  throw Error(fmt::format("index {:.0f} is out of range: the array has {} elements", index, size));
}

void throw_bad_offset(std::size_t offset, std::size_t local_size) {
  throw Error(fmt::format("local offset {} is out of range: this PE holds {} elements", offset,
                          local_size));
}

void throw_unequal_lengths(std::size_t indices, std::size_t values) {
  throw Error(
      fmt::format("there are {} indices but {} values; give as many of each, or one of either that "
                  "is not in a list",
                  indices, values));
}

void throw_zero_divisor() { throw Error("an integer cannot be divided by zero"); }

}  // namespace lamellar::detail
