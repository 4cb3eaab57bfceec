// The plans in which segments flow down a tree or a chain.
#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "lib/collectives/plan_builder.hpp"

namespace lamellar::detail {
namespace {

/// An edge of a tree that segments flow down, as either end sees it. The child says when it has
/// room for more.
class Edge {
 public:
  /// If the peers can copy, the parent puts one part in `parts`, and the child gets the rest. With
  /// 0 the child gets all.
  Edge(PlanBuilder& plan, Pe peer, const Bulk& bulk, Merge merge, std::uint64_t parts)
      : plan_(plan),
        peer_(peer),
        merge_(merge),
        copy_mode_(merge == Merge::replace ? bulk.copy_mode_to(peer) : DirectCopyMode::none),
        parts_(copy_mode_ == DirectCopyMode::copy ? parts : 1),
        all_{0, bulk.count},
        fine_steps_(count_segments(all_, bulk.segment)),
        stride_(copy_mode_ != DirectCopyMode::none ? Bulk::direct_segments : 1),
        segment_(bulk.segment * stride_),
        steps_(count_segments(all_, segment_)) {}

  void lend_as(bool parent) const {
    if (is_lent_by(parent)) plan_.send(peer_, {}, merge_, SendKind::lends);
  }
  void borrow_as(bool parent) const {
    if (is_lent_by(!parent)) plan_.also(peer_, {}, merge_, SendKind::lends);
  }

  /// The child's moves before it can pass that segment on.
  void take(std::uint64_t fine_step) const {
    if (fine_step % stride_ != 0) return;
    const std::uint64_t step = fine_step / stride_;
    const auto [first, rest] = halves(step);
    if (copy_mode_ == DirectCopyMode::copy) plan_.receive(peer_, rest, merge_, SendKind::get);
    if (parts_ != 0) plan_.receive(peer_, first, merge_, way());
    if (step + segment_window < steps_) plan_.send(peer_, {});
  }

  /// The parent's moves once it has that segment.
  void give(std::uint64_t fine_step) const {
    if ((fine_step + 1) % stride_ != 0 && fine_step + 1 != fine_steps_) return;
    const std::uint64_t step = fine_step / stride_;
    const auto [first, rest] = halves(step);
    if (step >= segment_window) plan_.receive(peer_, {});
    if (copy_mode_ == DirectCopyMode::copy) plan_.send(peer_, rest, merge_, SendKind::get);
    if (parts_ != 0) plan_.send(peer_, first, merge_, way());
  }

  /// The parent's elements must stay until the child has read them.
  void end_as(bool parent) const {
    if (copy_mode_ != DirectCopyMode::copy) return;
    parent ? plan_.also(peer_, {}) : plan_.send(peer_, {});
  }

 private:
  [[nodiscard]] bool is_lent_by(bool parent) const {
    return parent ? copy_mode_ == DirectCopyMode::copy
                  : copy_mode_ != DirectCopyMode::none && parts_ != 0;
  }
  [[nodiscard]] SendKind way() const {
    return copy_mode_ == DirectCopyMode::none ? SendKind::carries : SendKind::put;
  }
  [[nodiscard]] std::pair<Slice, Slice> halves(std::uint64_t step) const {
    const Slice slice = segment_of(all_, segment_, step);
    const std::uint64_t middle = slice.begin + (parts_ != 0 ? slice.size() / parts_ : 0);
    return {{slice.begin, middle}, {middle, slice.end}};
  }

  PlanBuilder& plan_;
  Pe peer_;
  Merge merge_;
  DirectCopyMode copy_mode_;
  std::uint64_t parts_;
  Slice all_;
  std::uint64_t fine_steps_;
  std::uint64_t stride_;
  std::uint64_t segment_;
  std::uint64_t steps_;
};

/// Passes each segment from the parent on to the children.
void relay(const std::optional<Edge>& parent, const std::vector<Edge>& children, const Bulk& bulk) {
  if (parent) parent->lend_as(false);
  for (const Edge& child : children) child.lend_as(true);
  if (parent) parent->borrow_as(false);
  for (const Edge& child : children) child.borrow_as(true);
  for (std::uint64_t step = 0; step < count_segments({0, bulk.count}, bulk.segment); ++step) {
    if (parent) parent->take(step);
    for (const Edge& child : children) child.give(step);
  }
  if (parent) parent->end_as(false);
  for (const Edge& child : children) child.end_as(true);
}

}  // namespace

Plan plan_broadcast(RankInfo member, const Bulk& bulk, Pe root) {
  const std::array<Pe, 2> one_host{0, member.size};
  const std::span<const Pe> hosts =
      member.has_hosts() ? member.hierarchy->hosts : std::span<const Pe>(one_host);
  const auto host_of = [&](Pe rank) {
    return static_cast<std::size_t>(std::ranges::upper_bound(hosts, rank) - hosts.begin() - 1);
  };
  const auto head_of = [&](std::size_t host) { return host == host_of(root) ? root : hosts[host]; };

  PlanBuilder plan;
  std::optional<Edge> parent;
  std::vector<Edge> children;
  // Joins a binary tree over the numbers of `range`, which begins at `top` and wraps round.
  const auto join_tree = [&](Slice range, std::size_t top, std::size_t own, const auto& rank_of) {
    const std::size_t size = range.size();
    const auto rank_at = [&](std::size_t place) -> Pe {
      return rank_of(range.begin + (top - range.begin + place) % size);
    };
    // The top has least to get, so it takes an equal share of its children's copying.
    const auto edge = [&](std::size_t peer, std::size_t upper) {
      return Edge(plan, rank_at(peer), bulk, Merge::replace,
                  upper == 0 ? std::min<std::size_t>(size, 3) : 0);
    };
    const std::size_t place = (own + size - top) % size;
    if (place != 0) parent.emplace(edge((place - 1) / 2, (place - 1) / 2));
    for (const std::size_t child : {2 * place + 1, 2 * place + 2}) {
      if (child < size) children.push_back(edge(child, place));
    }
  };
  const std::size_t host = host_of(member.rank);
  if (member.rank == head_of(host)) join_tree({0, hosts.size() - 1}, host_of(root), host, head_of);
  join_tree({hosts[host], hosts[host + 1]}, head_of(host), member.rank, std::identity());
  relay(parent, children, bulk);
  return plan.finish();
}

Plan plan_scan(RankInfo member, const Bulk& bulk, bool exclusive) {
  const auto [rank, size, hierarchy] = member;
  const Slice all{0, bulk.count};
  const std::uint64_t steps = count_segments(all, bulk.segment);
  const bool last = rank + 1 == size;
  PlanBuilder plan;
  // A chain passes the data once, but takes as many steps as there are members to fill.
  if (steps * std::bit_width(size - 1) > steps + size) {
    const auto edge = [&](Pe peer) { return Edge(plan, peer, bulk, Merge::before, 1); };
    relay(rank != 0 ? std::optional(edge(rank - 1)) : std::nullopt,
          last ? std::vector<Edge>() : std::vector{edge(rank + 1)}, bulk);
  } else {
    for (std::size_t by = 1; by < size; by *= 2) {
      if (rank + by < size) plan.send(rank + by, all);
      if (rank >= by) plan.receive(rank - by, all, Merge::before);
    }
  }
  if (exclusive && size > 1) {
    plan.exchange((rank + 1) % size, last ? Slice{} : all, (rank + size - 1) % size,
                  rank == 0 ? Slice{} : all, Merge::replace, bulk.segment, steps);
  }
  return plan.finish();
}

}  // namespace lamellar::detail
