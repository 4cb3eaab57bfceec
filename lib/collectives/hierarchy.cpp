// The opening plans of a team that has several members on each of several hosts. The members of
// each group report to its leader, the leaders run a plan among themselves, and each passes the
// result down. The first phase is the same in all, so members whose plans differ still find out.
#include "lib/collectives/hierarchy.hpp"

#include <algorithm>
#include <span>

#include "lib/collectives/plan_builder.hpp"

namespace lamellar::detail {
namespace {

void add_groups(const CombiningTree& tree, Slice node, Hierarchy& hierarchy) {
  if (*std::ranges::upper_bound(hierarchy.hosts, node.begin) >= node.end)
    return hierarchy.groups.push_back(node.begin);
  add_groups(tree, {node.begin, tree.middle(node)}, hierarchy);
  add_groups(tree, {tree.middle(node), node.end}, hierarchy);
}

/// One member's place among the groups.
class GroupMember {
 public:
  /// An edge inside the group: `parent` reports for the first half of a node, and `child` the
  /// other.
  struct Edge {
    Pe parent;
    Pe child;
    Pe end;
  };

  explicit GroupMember(RankInfo member)
      : rank(member.rank),
        size(member.size),
        leaders(member.hierarchy->groups),
        tree(size),
        among_leaders{index_of(rank + 1) - 1, leaders.size() - 1} {
    for (const Slice node : tree.nodes_above(rank)) {
      if (node.begin < leaders[among_leaders.rank] || node.end > leaders[among_leaders.rank + 1]) {
        shared_nodes.push_back(node);
      } else if (node.begin == rank || tree.middle(node) == rank) {
        edges_.push_back({node.begin, tree.middle(node), node.end});
      }
    }
  }

  [[nodiscard]] bool is_leader() const { return leaders[among_leaders.rank] == rank; }

  /// That of the first leader from a rank on.
  [[nodiscard]] std::size_t index_of(Pe from) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(leaders, from) - leaders.begin());
  }

  /// Calls `move(edge, is_parent)` for its edges, in the order in which values go up or come down.
  void go_up(FunctionRef<void(const Edge&, bool)> move) const {
    for (const Edge& edge : edges_) move(edge, edge.parent == rank);
  }
  void come_down(FunctionRef<void(const Edge&, bool)> move) const {
    for (std::size_t i = edges_.size(); i-- > 0;) move(edges_[i], edges_[i].parent == rank);
  }

  /// Adds a plan whose peers are numbered among the leaders.
  void add_among_leaders(PlanBuilder& plan, const Plan& flat,
                         FunctionRef<Slice(Slice)> slice_for) const {
    plan.append(flat, [&](SendRecv move) {
      move.peer = leaders[move.peer];
      move.slice = slice_for(move.slice);
      return move;
    });
  }

  const Pe rank;
  const std::size_t size;
  const std::span<const Pe> leaders;  ///< And then the size.
  const CombiningTree tree;
  const RankInfo among_leaders;
  std::vector<Slice> shared_nodes;  ///< Those above its group, from the lowest.

 private:
  std::vector<Edge> edges_;
};

/// The slice is combined on its way up, and replaced on its way down.
Plan reduce_and_broadcast(const GroupMember& member, Slice slice,
                          FunctionRef<void(PlanBuilder&)> add_leaders_part) {
  PlanBuilder plan;
  member.go_up([&](const GroupMember::Edge& edge, bool is_parent) {
    is_parent ? plan.receive(edge.child, slice, Merge::after) : plan.send(edge.parent, slice);
  });
  if (member.is_leader()) add_leaders_part(plan);
  member.come_down([&](const GroupMember::Edge& edge, bool is_parent) {
    is_parent ? plan.send(edge.child, slice) : plan.receive(edge.parent, slice);
  });
  return plan.finish();
}

}  // namespace

std::vector<Slice> CombiningTree::nodes_above(Pe rank) const {
  std::vector<Slice> nodes;
  for (Slice node{0, size_}; node.size() > 1;) {
    nodes.push_back(node);
    const Pe half = middle(node);
    (rank < half ? node.end : node.begin) = half;
  }
  std::ranges::reverse(nodes);
  return nodes;
}

Hierarchy::Hierarchy(std::size_t size, FunctionRef<Pe(Pe)> host_of_rank) {
  for (Pe rank = 0; rank < size; ++rank) {
    if (rank == 0 || host_of_rank(rank) != host_of_rank(rank - 1)) hosts.push_back(rank);
  }
  const auto end_list = [size](std::vector<Pe>& firsts) {
    firsts.push_back(size);
    if (firsts.size() == 2 || firsts.size() > size) firsts = std::vector<Pe>();
  };
  end_list(hosts);
  if (hosts.empty()) return;
  add_groups(CombiningTree(size), {0, size}, *this);
  end_list(groups);
}

Plan plan_dissemination_by_groups(RankInfo member, std::size_t partners) {
  const GroupMember own(member);
  return reduce_and_broadcast(own, {}, [&](PlanBuilder& plan) {
    own.add_among_leaders(plan, plan_dissemination(own.among_leaders, partners), std::identity());
  });
}

// At each node, every leader in either half gets the other half's value from one that has it.
Plan plan_doubling_by_groups(RankInfo member, Slice slice) {
  const GroupMember own(member);
  return reduce_and_broadcast(own, slice, [&](PlanBuilder& plan) {
    for (const Slice node : own.shared_nodes) {
      const Pe middle = own.tree.middle(node);
      const Slice first{own.index_of(node.begin), own.index_of(middle)};
      const Slice second{first.end, own.index_of(node.end)};
      const auto [ours, theirs] =
          own.rank < middle ? std::pair(first, second) : std::pair(second, first);
      const std::size_t place = own.among_leaders.rank - ours.begin;
      for (std::size_t other = place; other < theirs.size(); other += ours.size())
        plan.send(own.leaders[theirs.begin + other], slice);
      plan.receive(own.leaders[theirs.begin + place % theirs.size()], slice,
                   own.rank < middle ? Merge::after : Merge::before);
    }
  });
}

Plan plan_all_gather_by_groups(RankInfo member) {
  const GroupMember own(member);
  const std::size_t size = member.size;
  PlanBuilder plan;
  own.go_up([&](const GroupMember::Edge& edge, bool is_parent) {
    is_parent ? plan.receive(edge.child, {edge.child - edge.parent, edge.end - edge.parent})
              : plan.send(edge.parent, {0, edge.end - edge.child});
  });
  // The number of the first entry of the group that is that many further on.
  const auto entry_of = [&](std::size_t ahead) {
    const std::size_t group = own.among_leaders.rank + ahead;
    const std::size_t groups = own.among_leaders.size;
    return own.leaders[group % groups] + group / groups * size - own.rank;
  };
  if (own.is_leader()) {
    own.add_among_leaders(plan, plan_all_gather(own.among_leaders), [&](Slice groups) {
      return Slice{entry_of(groups.begin), entry_of(groups.end)};
    });
  }
  // A child lacks the entries after its own half, and those of its parent's, which are its last.
  own.come_down([&](const GroupMember::Edge& edge, bool is_parent) {
    const std::size_t distance = edge.child - edge.parent;
    if (is_parent) {
      plan.send(edge.child, {edge.end - edge.parent, size});
      plan.send(edge.child, {0, distance});
    } else {
      plan.receive(edge.parent, {edge.end - edge.child, size - distance});
      plan.also(edge.parent, {size - distance, size});
    }
  });
  return plan.finish();
}

}  // namespace lamellar::detail
