// Lets a collective take an array of any distribution as one run of indices on each member.
#include <array>
#include <cstring>
#include <optional>

#include <fmt/format.h>

#include <lamellar/detail/containers/array_algorithms.hpp>

#include "lib/collectives/quiescence.hpp"
#include "lib/containers/array/array_lock.hpp"
#include "lib/containers/array/runs.hpp"

namespace lamellar::detail {
namespace {

/// Moves the elements of a cyclic distribution between where they belong and the order of their
/// indices. What one member has for another is a run of its part, but is spread over the other's.
class Redistribution {
 public:
  explicit Redistribution(ArrayRef array) : array_(array), team_(array.part.team_state()) {
    const Layout& layout = array.part.layout;
    const std::size_t size = array.part.element_size;
    View indices{array.view.begin, 0};
    for (Pe rank = 0; rank < team_.size; ++rank) {
      indices = {indices.begin + indices.size, layout.share(rank, array.view).size};
      if (rank == team_.my_rank) own_indices_ = indices;
      in_part_.push_back(in_part_.back() + layout.share(team_.my_rank, indices).size * size);
    }
  }

  /// `scratch` is as large as `own`, and `ordered` may be `own`.
  void to_order(std::span<std::byte> own, std::span<std::byte> scratch, std::byte* ordered) {
    by_source_ = exchange_runs(team_, own, in_part_, scratch);
    for_each_run([&](std::size_t received, std::size_t in_order, std::size_t bytes) {
      std::memcpy(ordered + in_order, &scratch[received], bytes);
    });
  }

  void from_order(std::span<std::byte> own, std::span<std::byte> scratch) const {
    for_each_run([&](std::size_t received, std::size_t in_order, std::size_t bytes) {
      std::memcpy(&scratch[received], &own[in_order], bytes);
    });
    exchange_runs(team_, scratch, by_source_, own);
  }

 private:
  template <class Copy>
  void for_each_run(Copy copy) const {
    const Layout& layout = array_.part.layout;
    for (Pe rank = 0; rank < team_.size; ++rank) {
      layout.for_each_run({rank, layout.share(rank, own_indices_), own_indices_.begin},
                          array_.part.element_size,
                          [&](std::size_t in_share, std::size_t in_range, std::size_t bytes) {
                            copy(by_source_[rank] + in_share, in_range, bytes);
                          });
    }
  }

  ArrayRef array_;
  TeamState& team_;
  View own_indices_;
  Edges in_part_{0};
  Edges by_source_;
};

std::exception_ptr exception_from(FunctionRef<void()> work) {
  try {
    work();
    return {};
  } catch (...) {
    return std::current_exception();
  }
}

void with_redistribution(ArrayRef array, std::span<std::byte> own, Call call, Access access,
                         FunctionRef<void(std::span<std::byte>)> work) {
  Pages scratch;
  Pages copy;
  const auto allocate = [&] {
    run_on_all(array.part.team_state(), {.call = call}, [&] {
      const std::size_t size = array.part.element_size;
      scratch = Pages(own.size() / size, size);
      if (access == Access::read) copy = Pages(own.size() / size, size);
    });
  };
  allocate();
  const std::span ordered = access == Access::read ? copy.as<>() : own;
  Redistribution redistribution(array);
  redistribution.to_order(own, scratch.as<>(), ordered.data());
  scratch = {};  // a sort needs as much again
  if (access == Access::read) return work(ordered);
  const std::exception_ptr error = exception_from([&] { work(ordered); });
  allocate();
  redistribution.from_order(own, scratch.as<>());
  if (error) std::rethrow_exception(error);
}

}  // namespace

Edges exchange_runs(TeamState& team, std::span<const std::byte> from, const Edges& edges,
                    std::span<std::byte> to) {
  Edges received{0};
  const auto allocate = [&](std::span<const std::uint64_t> sizes) {
    std::vector<std::span<std::byte>> places;
    for (const std::uint64_t size : sizes) {
      places.push_back(to.subspan(received.back(), size));
      received.push_back(received.back() + size);
    }
    LAMELLAR_ASSERT(received.back() == to.size());
    return places;
  };
  Blocks blocks{{}, 1, allocate, true};
  for (Pe rank = 0; rank < team.size; ++rank)
    blocks.given.push_back(from.subspan(edges[rank], edges[rank + 1] - edges[rank]));
  start_block_exchange(team, {.call = Call::all_to_allv}, std::move(blocks), Waiting::at_once)
      .get();
  return received;
}

void in_index_order(const Handle& array, View view, Call call, Access access,
                    FunctionRef<void(std::span<std::byte>)> work) {
  auto& part = part_of<ArrayPart>(array);
  TeamState& team = part.team_state();
  require_outside_tasks(name_of(call));
  const WaitSite site(name_of(call));
  // Before the quiesce, which would wait for the operations that wait for that guard.
  run_on_all(team, {.size = view.size, .call = call},
             [&] { check_own_guard(part, Access::write); });
  const auto id = static_cast<std::uint64_t>(part.id());
  const std::array<std::uint64_t, 4> own_array{view.begin, ~view.begin, id, ~id};
  if (all_reduce_now(team, own_array, op::max, call) != own_array) {
    throw CollectiveMismatch(
        fmt::format("the members called {} on different arrays, or sub-arrays", name_of(call)));
  }
  quiesce(team, call);
  std::optional<ObjectLockGuard> guard;
  if (has_guards(part.kind)) {
    const bool together = part.kind == ArrayKind::global_lock;
    guard.emplace(array, scope_of(part.kind), together ? Access::collective_write : access);
  }
  const ArrayRef whole{part, view};
  const std::span own(part.data + whole.own().begin * part.element_size,
                      whole.own().size * part.element_size);
  const std::exception_ptr error = exception_from([&] {
    if (part.layout.is_in_rank_order()) return work(own);
    with_redistribution(whole, own, call, access, work);
  });
  // After an exception too, no member goes on until all have put their elements back.
  run_on_all(team, {.call = call}, [] {});
  if (error) std::rethrow_exception(error);
}

}  // namespace lamellar::detail
