#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/support/function_ref.hpp>

#include "backends/lamella.hpp"
#include "lib/collectives/hierarchy.hpp"

// Who sends what to whom in a collective. A plan is one member's part, and knows nothing of the
// data or the network.
namespace lamellar::detail {

/// What a message stands for.
enum class SendKind : std::uint8_t {
  carries,  ///< It holds the slice.
  lends,    ///< It gives the addresses of the sender's elements and of its landing place.
  put,      ///< The sender has put the slice among the elements, or if it is to be combined, in
            ///< the landing place.
  get,      ///< The receiver may now take the slice from the sender's elements.
  staged,   ///< The sender has written the slice to shared memory; see `Staging`.
};

/// One message.
struct SendRecv {
  Pe peer = 0;
  Slice slice;
  Merge merge = Merge::replace;  ///< How the receiver combines it with its own data.
  SendKind way = SendKind::carries;
  std::uint32_t tag = 0;   ///< Counts the earlier transfers between the same two members.
  bool is_routed = false;  ///< It may go through another PE, so that the two need no connection.
};

/// A member sends, and then waits for what it is to receive, in any order.
struct Round {
  std::vector<SendRecv> sends;
  std::vector<SendRecv> receives;  ///< Sorted by peer.
};

using Plan = std::vector<Round>;

/// A member of a team.
struct RankInfo {
  [[nodiscard]] bool has_hosts() const { return hierarchy != nullptr && !hierarchy->hosts.empty(); }
  [[nodiscard]] bool has_groups() const { return has_hosts() && !hierarchy->groups.empty(); }

  Pe rank;
  std::size_t size;
  const Hierarchy* hierarchy = nullptr;
};

/// Elements that are too many for one message.
struct Bulk {
  std::uint64_t count;
  std::uint64_t segment;  ///< The most in a message.
  /// How a member is reached without messages, by rank; empty where none may be.
  std::function<DirectCopyMode(Pe)> copy_mode;
  /// Whether exchanges with a member are staged in shared memory; empty where none may be.
  std::function<bool(Pe)> is_staged{};
  std::uint64_t staged_segment = 0;  ///< The most in a step of those.

  /// How many segments one direct put or get covers.
  static constexpr std::uint64_t direct_segments = 8;

  [[nodiscard]] DirectCopyMode copy_mode_to(Pe rank) const {
    return copy_mode ? copy_mode(rank) : DirectCopyMode::none;
  }
};

// In these every member hears, through others, from every member, and no two members whose plans
// differ can both wait without one having heard from the other. So a collective begins with one.
// Where the team has groups, all but the all-to-all cross the network only between their leaders.

/// The n-way dissemination barrier, with up to `partners` signals in each round.
Plan plan_dissemination(RankInfo member, std::size_t partners);

/// Recursive doubling. Both partners of an exchange combine the same two values in the same order,
/// so all members end with the same bits.
Plan plan_doubling(RankInfo member, Slice slice);

/// Bruck's all-gather. Entries are numbered from the member's own rank, round the team.
Plan plan_all_gather(RankInfo member);

/// Bruck's all-to-all. A slice begins at a bit, and stands for the entries whose numbers have it.
/// They are first numbered by how far on their receiver is, and at last by how far back their
/// sender.
Plan plan_all_to_all(RankInfo member);

// What those become for a member that `has_groups`.
Plan plan_dissemination_by_groups(RankInfo member, std::size_t partners);
Plan plan_doubling_by_groups(RankInfo member, Slice slice);
Plan plan_all_gather_by_groups(RankInfo member);

// These are for members that are known to agree.

/// Who is to have a reduction's result.
struct Wanted {
  enum class By : std::uint8_t { all, root, shares };

  By by = By::all;
  Pe root = 0;
};

/// Reduce-scatter by recursive halving, which combines as doubling does; then an all-gather, or a
/// pairwise exchange that takes each piece where it is wanted.
Plan plan_halving(RankInfo member, const Bulk& bulk, Wanted wanted);

/// Segments flow down a binary tree of the hosts, and down another within each host.
Plan plan_broadcast(RankInfo member, const Bulk& bulk, Pe root);

/// A scan by doubling, or for several segments down a chain. An exclusive one then passes each
/// result to the next rank.
Plan plan_scan(RankInfo member, const Bulk& bulk, bool exclusive);

/// In a linear tree every other member is a child of the root.
enum class TreeShape : std::uint8_t { binomial, linear };

/// Entries are numbered from the member's own rank, round the team.
Plan plan_gather(RankInfo member, Pe root, TreeShape shape = TreeShape::binomial);
Plan plan_scatter(RankInfo member, Pe root, TreeShape shape = TreeShape::binomial);

/// The bytes that a member sends to each other, and gets from each, as slices that only it need
/// understand. `largest` is the same on all, and no less than any of their sizes.
struct Transfers {
  FunctionRef<Slice(Pe)> to;
  FunctionRef<Slice(Pe)> from;
  std::uint64_t largest;
  /// How that many move between this member and that one. With `copy` their receiver gets them.
  FunctionRef<DirectCopyMode(Pe, std::uint64_t)> copy_mode;
  std::uint64_t most_routed = 0;  ///< Transfers up to this size take the routes of the grid.
};

/// Pairwise exchange: each member sends to the next rank, then to the one after, and so on. A
/// receiver asks for a few segments at a time, so no member holds more than those, whatever the
/// sizes. Small transfers are made to many members at once.
Plan plan_pairwise(RankInfo member, const Transfers& transfers, std::uint64_t segment);

/// The same moves, which no member begins before all have come that far.
Plan after_handshake(RankInfo member, const Plan& moves);

/// One round, in which a slice begins at the rank of the peer.
Plan plan_direct(const std::vector<Pe>& receivers, const std::vector<Pe>& senders);

}  // namespace lamellar::detail
