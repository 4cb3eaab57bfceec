#include "lib/messaging/routes.hpp"

namespace lamellar::detail {

Routes::Routes(const Grid& grid, Pe from)
    : table_(grid.num_pes()), destinations_(grid.row_of(from).size()) {
  for (Pe pe = 0; pe < grid.num_pes(); ++pe) {
    const std::size_t column = grid.column_of(grid.next_hop(from, pe));
    table_[pe] = {static_cast<std::uint16_t>(column),
                  static_cast<std::uint16_t>(destinations_[column].size())};
    destinations_[column].push_back(static_cast<std::uint32_t>(pe));
  }
}

}  // namespace lamellar::detail
