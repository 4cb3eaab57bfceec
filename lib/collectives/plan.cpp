#include "lib/collectives/plan.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "lib/collectives/plan_builder.hpp"

namespace lamellar::detail {
namespace {

/// The first ranks pair up, and the odd one stands for both, until a power of two is left.
struct Core {
  explicit Core(RankInfo member)
      : size(std::bit_floor(member.size)),
        pairs(member.size - size),
        paired(member.rank < 2 * pairs),
        rests(paired && member.rank % 2 == 0),
        place(paired ? member.rank / 2 : member.rank - pairs) {}

  [[nodiscard]] Pe rank_at(std::size_t other) const {
    return other < pairs ? 2 * other + 1 : other + pairs;
  }

  /// How the value of the partner across that bit is combined.
  [[nodiscard]] Merge merge(std::size_t bit) const {
    return (place & bit) != 0 ? Merge::before : Merge::after;
  }

  std::size_t size;
  std::size_t pairs;
  bool paired;
  bool rests;
  std::size_t place;
};

/// What a place in the core still holds after halving across the bits below `end_bit`.
Slice held(std::size_t place, std::size_t end_bit, std::uint64_t count) {
  Slice slice{0, count};
  for (std::size_t bit = 1; bit < end_bit; bit *= 2) {
    const std::uint64_t middle = slice.begin + slice.size() / 2;
    ((place & bit) != 0 ? slice.begin : slice.end) = middle;
  }
  return slice;
}

void deliver_pieces(PlanBuilder& plan, RankInfo member, const Bulk& bulk, Wanted wanted) {
  const auto piece = [&](Pe from, Pe to) {
    const Core core({from, member.size});
    if (core.rests) return Slice{};
    const Slice has = held(core.place, core.size, bulk.count);
    const Slice wants = wanted.by == Wanted::By::shares ? Slice::share(bulk.count, member.size, to)
                        : to == wanted.root             ? Slice::all()
                                                        : Slice{};
    const Slice both{std::max(has.begin, wants.begin), std::min(has.end, wants.end)};
    return both.begin < both.end ? both : Slice{};
  };
  const auto to = [&](Pe rank) { return piece(member.rank, rank); };
  const auto from = [&](Pe rank) { return piece(rank, member.rank); };
  const std::uint64_t largest = bulk.count / Core(member).size + 1;
  const auto mode = [&](Pe rank, std::uint64_t count) {
    const bool is_put =
        count >= bulk.segment / 2 && bulk.copy_mode_to(rank) == DirectCopyMode::put_notify;
    return is_put ? DirectCopyMode::put_notify : DirectCopyMode::none;
  };
  plan.append(plan_pairwise(member, {to, from, largest, mode}, bulk.segment), std::identity());
}

/// A member's place in a tree, where its subtree is the ranks from its own on.
struct Branch {
  Branch(RankInfo member, Pe root, TreeShape shape) {
    const std::size_t place = (member.rank + member.size - root) % member.size;
    if (shape == TreeShape::linear) {
      if (place != 0) parent = SendRecv{root, {0, 1}};
      for (std::size_t i = 1; place == 0 && i < member.size; ++i)
        children.push_back({(root + i) % member.size, {i, i + 1}});
      return;
    }
    const std::size_t span = place == 0 ? member.size : std::size_t{1} << std::countr_zero(place);
    const std::size_t subtree = std::min(span, member.size - place);
    if (place != 0)
      parent = SendRecv{(member.rank + member.size - span) % member.size, {0, subtree}};
    for (std::size_t bit = 1; bit < subtree; bit *= 2) {
      children.push_back({(member.rank + bit) % member.size, {bit, std::min(2 * bit, subtree)}});
    }
  }

  std::optional<SendRecv> parent;
  std::vector<SendRecv> children;
};

}  // namespace

Plan plan_dissemination(RankInfo member, std::size_t partners) {
  if (member.has_groups()) return plan_dissemination_by_groups(member, partners);
  const auto [rank, size, hierarchy] = member;
  PlanBuilder plan;
  for (std::size_t stride = 1; stride < size; stride *= partners + 1) {
    const std::size_t end = std::min((partners + 1) * stride, size);
    for (std::size_t by = stride; by < end; by += stride) plan.send((rank + by) % size, {});
    for (std::size_t by = stride; by < end; by += stride) plan.also((rank + size - by) % size, {});
  }
  return plan.finish();
}

Plan plan_doubling(RankInfo member, Slice slice) {
  if (member.has_groups()) return plan_doubling_by_groups(member, slice);
  const Core core(member);
  PlanBuilder plan;
  if (core.rests) {
    plan.send(member.rank + 1, slice);
    plan.receive(member.rank + 1, slice);
    return plan.finish();
  }
  if (core.paired) plan.receive(member.rank - 1, slice, Merge::before);
  for (std::size_t bit = 1; bit < core.size; bit *= 2) {
    plan.send(core.rank_at(core.place ^ bit), slice);
    plan.receive(core.rank_at(core.place ^ bit), slice, core.merge(bit));
  }
  if (core.paired) plan.send(member.rank - 1, slice);
  return plan.finish();
}

Plan plan_all_gather(RankInfo member) {
  if (member.has_groups()) return plan_all_gather_by_groups(member);
  const auto [rank, size, hierarchy] = member;
  PlanBuilder plan;
  for (std::size_t have = 1; have < size; have *= 2) {
    const std::size_t more = std::min(have, size - have);
    plan.send((rank + size - have) % size, {0, more});
    plan.receive((rank + have) % size, {have, have + more});
  }
  return plan.finish();
}

Plan plan_all_to_all(RankInfo member) {
  const auto [rank, size, hierarchy] = member;
  PlanBuilder plan;
  // It must begin as the other opening plans do.
  if (member.has_groups()) plan.append(plan_doubling_by_groups(member, {}), std::identity());
  for (std::size_t bit = 1; bit < size; bit *= 2) {
    plan.send((rank + bit) % size, {bit, size});
    plan.receive((rank + size - bit) % size, {bit, size});
  }
  return plan.finish();
}

Plan plan_halving(RankInfo member, const Bulk& bulk, Wanted wanted) {
  const Core core(member);
  const Slice all{0, bulk.count};
  const Pe mate = member.rank ^ 1;
  PlanBuilder plan;
  const auto with_mate = [&](bool sends, Merge merge) {
    if (core.paired) plan.exchange(mate, sends ? all : Slice{}, sends ? Slice{} : all, merge, bulk);
  };
  with_mate(core.rests, Merge::before);
  for (std::size_t bit = 1; bit < core.size && !core.rests; bit *= 2) {
    const std::size_t other = core.place ^ bit;
    plan.exchange(core.rank_at(other), held(other, 2 * bit, bulk.count),
                  held(core.place, 2 * bit, bulk.count), core.merge(bit), bulk);
  }
  if (wanted.by != Wanted::By::all) {
    deliver_pieces(plan, member, bulk, wanted);
    return plan.finish();
  }
  for (std::size_t bit = core.size / 2; bit != 0 && !core.rests; bit /= 2) {
    const std::size_t other = core.place ^ bit;
    plan.exchange(core.rank_at(other), held(core.place, 2 * bit, bulk.count),
                  held(other, 2 * bit, bulk.count), Merge::replace, bulk);
  }
  with_mate(!core.rests, Merge::replace);
  return plan.finish();
}

Plan plan_gather(RankInfo member, Pe root, TreeShape shape) {
  const Branch branch(member, root, shape);
  PlanBuilder plan;
  for (const SendRecv& child : branch.children) plan.also(child.peer, child.slice);
  if (branch.parent) plan.send(branch.parent->peer, branch.parent->slice);
  return plan.finish();
}

Plan plan_scatter(RankInfo member, Pe root, TreeShape shape) {
  const Branch branch(member, root, shape);
  PlanBuilder plan;
  if (branch.parent) plan.receive(branch.parent->peer, branch.parent->slice);
  for (std::size_t i = branch.children.size(); i-- > 0;)
    plan.send(branch.children[i].peer, branch.children[i].slice);
  return plan.finish();
}

Plan after_handshake(RankInfo member, const Plan& moves) {
  PlanBuilder plan;
  plan.append(plan_doubling(member, {}), std::identity());
  plan.append(moves, std::identity());
  return plan.finish();
}

Plan plan_direct(const std::vector<Pe>& receivers, const std::vector<Pe>& senders) {
  PlanBuilder plan;
  for (const Pe peer : receivers) plan.send(peer, {peer, peer + 1});
  for (const Pe peer : senders) plan.also(peer, {peer, peer + 1});
  return plan.finish();
}

}  // namespace lamellar::detail
