// Lays the PEs out in two columns, with a team for each row and each column.
//
//     lamellar-run -n 6 build/examples/teams
#include <cstdint>
#include <iostream>
#include <numeric>
#include <vector>

#include <lamellar/lamellar.hpp>

int main() {
  const lamellar::World world;
  const auto me = static_cast<std::int64_t>(world.my_pe());
  const lamellar::Team row = world.split(me / 2);
  const lamellar::Team column = world.split(me % 2);

  // Ranks are the team's own. The first column hears from the first PE of every row.
  const std::int64_t row_sum = row.all_reduce(me, lamellar::op::sum);
  const std::vector<std::int64_t> row_sums = column.gather(row_sum, 0);

  // Only the listed PEs get a subteam, and a message on it reaches no others.
  if (const auto ends = world.subteam(
          lamellar::StridedArch{0, world.num_pes() - 1, world.num_pes() > 1 ? 2U : 1U});
      ends && ends->my_pe() == 0) {
    const auto world_pe = [](lamellar::Context& here) { return here.world().my_pe(); };
    const lamellar::Pe last = ends->exec_am_all(world_pe).get().back();
    const std::int64_t total = std::accumulate(row_sums.begin(), row_sums.end(), std::int64_t{0});
    std::cout << "teams: " << row_sums.size() << " rows add up to " << total << '\n';
    return total == static_cast<std::int64_t>(last * (last + 1) / 2) ? 0 : 1;
  }
}
