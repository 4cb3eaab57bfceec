#include <algorithm>
#include <numeric>

#include <lamellar/detail/containers/bag_part.hpp>
#include <lamellar/team.hpp>

namespace lamellar::detail {
namespace {

/// The remainder goes first to those that have it already.
std::vector<std::size_t> even_shares(const std::vector<std::size_t>& sizes) {
  const std::size_t total = std::reduce(sizes.begin(), sizes.end());
  const std::size_t least = total / sizes.size();
  std::vector<std::size_t> shares(sizes.size(), least);
  std::size_t left = total % sizes.size();
  for (const bool has_more : {true, false}) {
    for (Pe rank = 0; rank < sizes.size() && left != 0; ++rank) {
      if ((sizes[rank] > least) != has_more) continue;
      ++shares[rank];
      --left;
    }
  }
  return shares;
}

}  // namespace

// The members' surpluses, joined in rank order, fill their shortfalls in rank order.
std::vector<std::size_t> count_surplus(TeamState& team, std::size_t own) {
  const std::vector<std::size_t> sizes = Team(team).all_gather(own);
  const std::vector<std::size_t> shares = even_shares(sizes);
  Slice given;
  for (Pe rank = 0; rank <= team.my_rank; ++rank)
    given = {given.end, given.end + sizes[rank] - std::min(sizes[rank], shares[rank])};
  std::vector<std::size_t> counts;
  Slice wanted;
  for (Pe rank = 0; rank < team.size; ++rank) {
    wanted = {wanted.end, wanted.end + shares[rank] - std::min(sizes[rank], shares[rank])};
    counts.push_back(std::clamp(wanted.end, given.begin, given.end) -
                     std::clamp(wanted.begin, given.begin, given.end));
  }
  return counts;
}

}  // namespace lamellar::detail
