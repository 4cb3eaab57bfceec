#include "lib/containers/array/combined_batch.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <limits>
#include <memory>
#include <vector>

#include <lamellar/detail/containers/array_kernels.hpp>
#include <lamellar/detail/memory/pages.hpp>

#include "lib/containers/array/bucket_message.hpp"
#include "lib/containers/fan_out.hpp"
#include "lib/objects/registry.hpp"

namespace lamellar::detail {
namespace {

/// Holds any index of an array whose counts stay in a core's cache, and its size.
using ShortIndex = std::uint16_t;

/// A copy of a load's indices, which says where its results go. It is one block, as `malloc` keeps
/// that for the next call.
using Order = std::shared_ptr<ShortIndex[]>;

// Its bytes and those of the results count against the budget for as long as it lives. Relaxed is
// enough for such a limit.
Order make_order(Registry& registry, std::size_t count, std::size_t result_size) {
  auto memory = std::make_unique_for_overwrite<ShortIndex[]>(count);
  prefer_huge_pages(memory.get(), count * sizeof(ShortIndex));
  const std::size_t bytes = count * (sizeof(ShortIndex) + result_size);
  registry.in_combined_loads().fetch_add(bytes, std::memory_order_relaxed);
  return {memory.release(), [owner = registry.shared_from_this(), bytes](const ShortIndex* order) {
            delete[] order;
            owner->in_combined_loads().fetch_sub(bytes, std::memory_order_relaxed);
          }};
}

bool has_room_for_load(Registry& registry) {
  return registry.in_combined_loads().load(std::memory_order_relaxed) <
         registry.messenger().channel().budget().combined_loads;
}

/// What one stretch of a list names.
struct Tally {
  Slice positions;
  /// Of each index, and last of those out of range. A load's do not go past 1.
  std::vector<std::uint32_t> counts;

  [[nodiscard]] std::vector<ShortIndex> distinct() const {
    std::vector<ShortIndex> indices(counts.size());
    std::size_t found = 0;
    for (std::size_t index = 0; index < counts.size(); ++index) {
      indices[found] = static_cast<ShortIndex>(index);
      found += counts[index] != 0 ? 1 : 0;
    }
    indices.resize(found);
    return indices;
  }
};

/// Calls `visit(position, index)` for each, in no order. An index past `most` is given as that.
template <class Visit>
[[gnu::always_inline]] inline void for_each_clamped(IndexBlock block, std::uint64_t most,
                                                    Visit visit) {
  // Memory gives more to several streams than to one. A group is read before any of it is visited,
  // or each read would wait to learn where the write before it goes.
  constexpr std::size_t streams = 4;
  constexpr std::size_t group = 2 * streams;
  const std::size_t length = block.size() / group * 2;
  for (std::size_t first = 0; first < length; first += 2) {
    const auto position = [=](std::size_t i) { return i / 2 * length + first + i % 2; };
    std::array<std::uint64_t, group> indices{};
    for (std::size_t i = 0; i < group; ++i) indices[i] = std::min(block[position(i)], most);
    for (std::size_t i = 0; i < group; ++i) visit(position(i), indices[i]);
  }
  for (std::size_t i = streams * length; i < block.size(); ++i) visit(i, std::min(block[i], most));
}

/// Fills that stretch of the `order`, if there is one.
Tally tally_of(const Indices& indices, Slice positions, std::size_t size, ShortIndex* order) {
  Tally tally{positions, std::vector<std::uint32_t>(size + 1)};
  for_each_block(indices, positions.begin, positions.end, [&](std::size_t first, IndexBlock block) {
    std::uint32_t* const counts = tally.counts.data();
    if (order == nullptr) {
      return for_each_clamped(
          block, size, [=](std::size_t /*position*/, std::size_t index) { ++counts[index]; });
    }
    for_each_clamped(block, size, [=, copy = order + first](std::size_t i, std::size_t index) {
      counts[index] = 1;
      copy[i] = static_cast<ShortIndex>(index);
    });
  });
  return tally;
}

/// Arithmetic that wraps round is the same for all integer types of one size.
template <std::unsigned_integral Word>
Future<void> add_counts_as(ArrayRef array, const Tally& tally, Repeats repeats,
                           const std::byte* operand) {
  const auto given = load_bytes<Word>(operand);
  const Word step = repeats == Repeats::add ? given : op::sub(Word{}, given);
  const std::vector<ShortIndex> indices = tally.distinct();
  std::vector<Word> sums;
  sums.reserve(indices.size());
  for (const ShortIndex index : indices)
    sums.push_back(op::mul(step, static_cast<Word>(tally.counts[index])));
  return BatchKernel<Word, Update<Word, op::Add>, true, false>::start(array, indices, sums.data(),
                                                                      nullptr);
}

Future<void> add_counts(ArrayRef array, const Tally& tally, const Operation& operation,
                        const std::byte* operand) {
  const auto add = operation.operand_size == 1   ? add_counts_as<std::uint8_t>
                   : operation.operand_size == 2 ? add_counts_as<std::uint16_t>
                   : operation.operand_size == 4 ? add_counts_as<std::uint32_t>
                                                 : add_counts_as<std::uint64_t>;
  return add(array, tally, operation.repeats, operand);
}

Future<void> load_once_each(ArrayRef array, const Tally& tally, const Operation& operation,
                            const Handler& handler, const Order& order, std::byte* results) {
  const std::size_t size = operation.result_size;
  std::vector<ShortIndex> indices = tally.distinct();
  auto values = std::make_unique_for_overwrite<std::byte[]>(array.view.size * size);
  Future<void> loaded = start_batch(array, operation, handler, indices, nullptr, values.get());
  return transform(std::move(loaded), [size, order, results, positions = tally.positions,
                                       indices = std::move(indices), values = std::move(values)] {
    // Each goes to the place of its index, which is at or after its own.
    for (std::size_t i = indices.size(); i-- > 0;) {
      if (indices[i] != i) std::memcpy(&values[indices[i] * size], &values[i * size], size);
    }
    copy_values(std::span(order.get() + positions.begin, positions.size()), positions.size(), size,
                [to = results + positions.begin * size, from = values.get()](
                    std::size_t in_stretch, std::size_t at_index, std::size_t bytes) {
                  std::memcpy(to + in_stretch, from + at_index, bytes);
                });
  });
}

}  // namespace

// Under guards a batch stays one operation, which waits for the lock as a whole.
bool is_worth_combining(ArrayRef array, const Operation& operation, const Indices& indices) {
  constexpr std::size_t least_indices = 16384;
  constexpr std::size_t least_for_each_element = 32;
  return indices.count >= least_indices && indices.step != 0 &&
         operation.repeats != Repeats::apart && !has_guards(array.part.kind) &&
         array.view.size <= std::numeric_limits<ShortIndex>::max() &&
         indices.count / tasks_for(array.part.team_state(), indices.count) >=
             least_for_each_element * array.view.size &&
         (operation.repeats != Repeats::load || has_room_for_load(array.part.registry()));
}

Future<void> start_combined_batch(ArrayRef array, const Operation& operation,
                                  const Handler& handler, const Indices& indices,
                                  const std::byte* operand, std::byte* results) {
  // A stretch's results are written by the handler of its last reply, which must not take long.
  constexpr std::size_t longest_stretch = std::size_t{1} << 22;
  const TeamState& team = array.part.team_state();
  const std::size_t tasks = tasks_for(team, indices.count);
  const std::size_t per_task = indices.count / tasks / longest_stretch + 1;
  std::vector<Tally> tallies(tasks * per_task);
  const Order order = operation.repeats == Repeats::load
                          ? make_order(array.part.registry(), indices.count, operation.result_size)
                          : nullptr;
  const auto for_each_stretch = [&](MainHelps main_helps, FunctionRef<void(std::size_t)> work) {
    const auto take_turn = [&](std::size_t task) {
      for (std::size_t i = 0; i < per_task; ++i) work(task * per_task + i);
    };
    on_workers(team, tasks, take_turn, main_helps);
  };

  for_each_stretch(MainHelps::yes, [&](std::size_t i) {
    tallies[i] = tally_of(indices, Slice::share(indices.count, tallies.size(), i), array.view.size,
                          order.get());
  });
  if (std::ranges::any_of(tallies, [](const Tally& tally) { return tally.counts.back() != 0; }))
    check_range(array, indices);

  return start_all([&](std::vector<Future<void>>& started) {
    started.resize(tallies.size());
    for_each_stretch(MainHelps::no, [&](std::size_t i) {
      started[i] = order ? load_once_each(array, tallies[i], operation, handler, order, results)
                         : add_counts(array, tallies[i], operation, operand);
    });
  });
}

}  // namespace lamellar::detail
