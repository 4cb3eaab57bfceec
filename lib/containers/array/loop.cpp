#include <algorithm>
#include <list>
#include <numeric>
#include <ranges>

#include <fmt/format.h>

#include <lamellar/detail/containers/loop.hpp>
#include <lamellar/error.hpp>

#include "executor/parallel_for.hpp"
#include "lib/collectives/agreement.hpp"
#include "lib/containers/array/array_lock.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {
namespace {

/// The elements of a stretch that a selection with a step keeps.
Stretch thinned(Stretch stretch, const Selection& selection) {
  const std::size_t every = selection.step / std::gcd(selection.step, stretch.index_step);
  std::size_t passed = 0;
  const std::size_t most = std::min(every, stretch.count);
  while (passed < most &&
         (stretch.index + passed * stretch.index_step - selection.first) % selection.step != 0)
    ++passed;
  return {stretch.offset + passed, stretch.index + passed * stretch.index_step,
          passed == most ? 0 : (stretch.count - passed - 1) / every + 1, every,
          every * stretch.index_step};
}

/// From the first position that is selected to the last.
View extent_of(const Selection& selection) {
  return {selection.first, selection.count == 0 ? 0 : (selection.count - 1) * selection.step + 1};
}

/// Of a local loop its selected positions, and of a distributed one the part's offsets.
class ArrayPiece final : public LoopPiece {
 public:
  ArrayPiece(const Loop& loop, View range) : loop_(loop), range_(range) { first = range.begin; }

  void for_each_stretch(FunctionRef<void(const Stretch&)> visit) const override {
    const Selection& selection = loop_.selection;
    if (!loop_.distributed) {
      const std::size_t position = selection.first + range_.begin * selection.step;
      return visit({position, position, range_.size, selection.step, selection.step});
    }
    const ArrayPart& part = loop_.part();
    const std::size_t first_offset = ArrayRef{loop_.part(), loop_.view}.own().begin;
    part.layout.for_each_stretch(part.team_state().my_rank, range_, [&](const Stretch& whole) {
      const Stretch own{whole.offset - first_offset, whole.index - loop_.view.begin, whole.count, 1,
                        whole.index_step};
      visit(selection.step == 1 ? own : thinned(own, selection));
    });
  }

 private:
  const Loop& loop_;
  View range_;
};

void with_guards(std::list<ObjectLockGuard>::const_iterator hold,
                 const std::list<ObjectLockGuard>& guards, FunctionRef<void()> work) {
  if (hold == guards.end()) return work();
  hold->lend([&] { with_guards(std::next(hold), guards, work); });
}

void run_own(const Loop& loop, FunctionRef<void(const LoopPiece&)> body) {
  // In the order of their ids, so that two loops cannot each wait for the other.
  std::vector<Handle> locked = loop.arrays;
  std::ranges::sort(locked, {}, id_of);
  locked.erase(std::ranges::unique(locked, {}, id_of).begin(), locked.end());
  std::list<ObjectLockGuard> guards;
  for (const Handle& array : locked) {
    auto& part = part_of<ArrayPart>(array);
    if (!has_guards(part.kind)) continue;
    guards.emplace_back(array, scope_of(part.kind),
                        loop.distributed && part.kind == ArrayKind::global_lock
                            ? Access::collective_write
                            : Access::write);
    part.wait_for_admitted();
  }

  const ArrayPart& part = loop.part();
  const View extent = extent_of(loop.selection);
  const View range = loop.distributed
                         ? part.layout.share(part.team_state().my_rank,
                                             {loop.view.begin + extent.begin, extent.size})
                         : View{0, loop.selection.count};
  if (range.size == 0) return;
  parallel_for(part.team_state().attribute<Messenger>().executor(), range.size, loop.schedule,
               [&](std::uint64_t begin, std::uint64_t end) {
                 with_guards(guards.begin(), guards,
                             [&] { body(ArrayPiece(loop, {range.begin + begin, end - begin})); });
               });
}

/// Whether each position of both is on the same member. All members come to the same answer.
bool dealt_alike(const Loop& one, const Loop& other) {
  const TeamState& team = one.part().team_state();
  if (!std::ranges::equal(team.world_pes, other.part().team_state().world_pes) ||
      one.view.size != other.view.size)
    return false;
  const auto landmarks = [](const Loop& loop, Pe rank) {
    const Layout& layout = loop.part().layout;
    const View share = layout.share(rank, loop.view);
    const auto position = [&](std::size_t offset) {
      return offset < share.size ? layout.index_of({rank, share.begin + offset}) - loop.view.begin
                                 : 0;
    };
    const auto next_run = [&](std::size_t first) {
      const auto rest = std::views::iota(first, share.size);
      const auto follows = [&](std::size_t at) {
        return position(at) - position(first) == at - first;
      };
      return first +
             static_cast<std::size_t>(std::ranges::partition_point(rest, follows) - rest.begin());
    };
    // The first run of positions may be cut short. The second is whole, or the last, and the rest
    // repeat it.
    const std::size_t second = next_run(0);
    const std::size_t third = next_run(second);
    return std::array{share.size, position(0), second, position(second), third, position(third)};
  };
  for (Pe rank = 0; rank < team.size; ++rank) {
    if (landmarks(one, rank) != landmarks(other, rank)) return false;
  }
  return true;
}

}  // namespace

Loop::Loop(const Handle& array, View array_view, bool is_distributed)
    : arrays{array}, view(array_view), distributed(is_distributed) {
  selection.count = distributed ? view.size : ArrayRef{part(), view}.own().size;
}

void Loop::skip(std::size_t count) {
  selection = count < selection.count ? Selection{selection.first + count * selection.step,
                                                  selection.step, selection.count - count}
                                      : Selection{};
}

void Loop::take(std::size_t count) { selection.count = std::min(selection.count, count); }

void Loop::step_by(std::size_t step) {
  if (step == 0) throw Error("step_by needs a step of at least 1");
  if (step >= selection.count) return take(1);
  selection.step *= step;
  selection.count = (selection.count - 1) / step + 1;
}

void Loop::zip(const Loop& other) {
  if (selection.count != other.selection.count) {
    throw Error(fmt::format("zip needs equal sizes, but has {} and {} elements", selection.count,
                            other.selection.count));
  }
  if (selection != other.selection)
    throw Error("zip needs both iterators to skip and step alike; zip them first");
  // Local loops over arrays of different sizes are in step by `chunks` or `take`.
  if ((distributed || view.size == other.view.size) && !dealt_alike(*this, other))
    throw Error("zip needs arrays with the same team and distribution");
  arrays.insert(arrays.end(), other.arrays.begin(), other.arrays.end());
}

View Loop::chunk(std::size_t length) {
  if (length == 0) throw Error("chunks needs a length of at least 1");
  if (selection.step != 1)
    throw Error("chunks needs elements that are in a row, so it cannot follow step_by");
  const View covered = extent_of(selection);
  selection = {0, 1, covered.size / length + (covered.size % length != 0 ? 1 : 0)};
  return covered;
}

void Loop::run(FunctionRef<void(const LoopPiece&)> body, FunctionRef<void()> finish) const {
  const auto work = [&] {
    run_own(*this, body);
    finish();
  };
  if (!distributed) return work();
  const Signature signature{.size = selection.count, .call = Call::dist_iter};
  const auto locks_together = [](const Handle& array) {
    return part_of<ArrayPart>(array).kind == ArrayKind::global_lock;
  };
  // Taking that lock is collective, so a member that cannot must say so first.
  if (std::ranges::any_of(arrays, locks_together)) {
    run_on_all(part().team_state(), signature, [this] {
      for (const Handle& array : arrays) check_own_guard(part_of<ArrayPart>(array), Access::write);
    });
  }
  run_on_all(part().team_state(), signature, work);
}

}  // namespace lamellar::detail
