#include "lib/containers/array/stripes.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include <lamellar/detail/containers/grouping.hpp>

#include "lib/containers/array/array_lock.hpp"
#include "lib/containers/array/bins.hpp"

namespace lamellar::detail {
namespace {

/// The work at some positions in a row.
Work piece_of(const Operation& operation, Work work, std::size_t first, std::size_t count) {
  Offsets& offsets = work.offsets;
  offsets.count = count;
  offsets.data += first * offsets.width;
  offsets.first += first;
  if (work.origins != nullptr) {
    work.origins += first;
  } else {
    work.operands += operation.has_operand_each ? first * operation.operand_size : 0;
    work.results += first * operation.result_size;
  }
  return work;
}

std::uint64_t* stripe_scratch(std::size_t words) {
  static thread_local std::vector<std::uint64_t> scratch;
  if (scratch.size() < words) scratch.resize(words);
  return scratch.data();
}

template <class Offset, Origins Kept>
void sort_and_apply(StripedLock& lock, const Operation& operation, const Work& work) {
  using Lists = Bins<Offset, Kept>;
  const std::size_t stripes = lock.size();
  const std::size_t capacity = work.offsets.count * 3 / 2 / stripes;
  Lists bins(stripes, capacity, stripe_scratch(Lists::words_for(stripes, capacity)));
  const auto apply = [&](std::size_t stripe) {
    const Bucket bucket = bins.take(stripe);
    operation.apply(
        {work.elements, bucket.offsets, work.operands, work.results, bucket.origins.data()});
  };
  const auto lock_and_apply = [&](std::size_t stripe) __attribute__((noinline)) {
    const ScopedLock guard(lock[stripe]);
    apply(stripe);
  };
  const auto entry_at = [list = work.offsets.data, origins = work.origins,
                         stripe_of = lock.finder()](std::size_t i) -> typename Lists::Entry {
    const auto offset = load_bytes<Offset>(list + i * sizeof(Offset));
    return {stripe_of(offset), offset,
            origins != nullptr ? origins[i] : static_cast<std::uint32_t>(i)};
  };
  bins.add(work.offsets.count, entry_at, lock_and_apply);
  // Those that another worker has are left until last.
  for (std::size_t stripe = 0; stripe < stripes; ++stripe) {
    SpinLock& own = lock[stripe];
    if (bins.is_empty(stripe) || !own.try_lock()) continue;
    const ScopedLock guard(own, std::adopt_lock);
    apply(stripe);
  }
  for (std::size_t stripe = 0; stripe < stripes; ++stripe) {
    if (!bins.is_empty(stripe)) lock_and_apply(stripe);
  }
}

template <class Offset>
void sort_and_apply_as(StripedLock& lock, const Operation& operation, const Work& work) {
  if (operation.has_operand_each || operation.result_size != 0)
    return sort_and_apply<Offset, Origins::kept>(lock, operation, work);
  sort_and_apply<Offset, Origins::dropped>(lock, operation, work);
}

/// False if another thread holds a later one. The first lock stands for all in the checks.
bool try_under_all(StripedLock& lock, StripeSet set,
                   FunctionRef<void()> work) LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
  const ScopedLock first(lock[set.first]);
  std::size_t next = set.first + set.step;
  for (std::size_t stripe = next; stripe < lock.size(); stripe += set.step)
    prefetch_to_write(reinterpret_cast<const std::byte*>(&lock[stripe]));
  const auto release = [&next, set](StripedLock* all) LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    while ((next -= set.step) != set.first) (*all)[next].unlock();
  };
  const std::unique_ptr<StripedLock, decltype(release)> at_end(&lock, release);
  for (; next < lock.size(); next += set.step) {
    if (!lock[next].try_lock()) return false;
    if constexpr (has_checks) held_locks::remove(&lock[next]);
  }
  work();
  return true;
}

void apply_by_stripes(ArrayPart& part, const Operation& operation, const Work& work,
                      StripeSet among) {
  StripedLock& lock = part.lock;
  const Offsets& offsets = work.offsets;
  if (offsets.width == 0) {
    return lock.for_each_piece(
        offsets.first, offsets.count, [&](std::size_t at, std::size_t count) {
          operation.apply(piece_of(operation, work, at - offsets.first, count));
        });
  }
  if (offsets.count < 2 * lock.size()) {
    return offsets.for_each([&](std::size_t position, std::size_t offset) {
      const ScopedLock guard(lock.of(offset));
      operation.apply(piece_of(operation, work, position, 1));
    });
  }
  const auto all_at_once = [&] { operation.apply(work); };
  if (among.step != 1 && try_under_all(lock, among, all_at_once)) return;
  const auto apply = offsets.width == 1   ? sort_and_apply_as<std::uint8_t>
                     : offsets.width == 2 ? sort_and_apply_as<std::uint16_t>
                     : offsets.width == 4 ? sort_and_apply_as<std::uint32_t>
                                          : sort_and_apply_as<std::uint64_t>;
  lock_all_or_sort(part, offsets.count, all_at_once, [&] { apply(lock, operation, work); });
}

}  // namespace

StripedLock::StripedLock(std::size_t count, std::size_t element_size) : stripes_(count) {
  constexpr std::size_t piece_bytes = 4096;
  finder_ = {static_cast<unsigned>(std::bit_width(piece_bytes / element_size / 2)), count - 1};
}

// The lines of a small part would move between the cores sooner than its lock does.
StripedLock stripes_for(const TeamState& team, const ArrayPart& part) {
  constexpr std::size_t least_striped = std::size_t{256} << 10;
  if (part.size < least_striped) return {1, part.element_size};
  return {std::min(count_locks(team), std::bit_floor(part.size / 8192)), part.element_size};
}

void lock_all_or_sort(ArrayPart& part, std::size_t count, FunctionRef<void()> all_at_once,
                      FunctionRef<void()> by_stripes) {
  if (count < 32 * part.lock.size()) return by_stripes();
  const bool is_busy = part.appliers.fetch_add(1, std::memory_order_relaxed) > 0;
  const auto leave = [](ArrayPart* own) { own->appliers.fetch_sub(1, std::memory_order_relaxed); };
  const std::unique_ptr<ArrayPart, decltype(leave)> at_end(&part);
  if (is_busy || !try_under_all(part.lock, {}, all_at_once)) by_stripes();
}

bool try_apply(ArrayPart& part, const Operation& operation, const Work& work, StripeSet among) {
  if (work.offsets.width != 0 && current_no_suspend_scope == nullptr)
    part.pages.count_accesses(work.offsets.count);
  const bool needs_lock = part.kind != ArrayKind::read_only;
  if (needs_lock && part.lock.size() == 1)
    return try_apply(part, operation.access(), [&] { operation.apply(work); });
  const NoRuntimeCalls scope(element_code);
  needs_lock ? apply_by_stripes(part, operation, work, among) : operation.apply(work);
  return true;
}

}  // namespace lamellar::detail
