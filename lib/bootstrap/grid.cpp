#include "lib/bootstrap/grid.hpp"

#include <algorithm>
#include <utility>

namespace lamellar::detail {
namespace {

/// Joins hosts of those sizes into groups that are more than half as wide as a row should be.
std::vector<std::size_t> join_small_hosts(std::span<const std::size_t> hosts, std::size_t width) {
  const auto is_row = [=](std::size_t size) { return 2 * size > width; };
  std::vector<std::size_t> groups;
  std::size_t open = 0;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    open += hosts[host];
    const bool is_before_row = host + 1 == hosts.size() || is_row(hosts[host + 1]);
    if (is_row(hosts[host]) || open >= width || (is_before_row && is_row(open))) {
      groups.push_back(open);
      open = 0;
    }
  }
  if (open != 0) groups.back() += open;
  return groups;
}

}  // namespace

Grid::Grid(const HostLayout& layout)
    : by_row_(layout.all_pes().begin(), layout.all_pes().end()), places_(layout.num_pes()) {
  std::ranges::sort(by_row_, {}, [&](Pe pe) { return std::pair(layout.host_of(pe), pe); });
  std::vector<std::size_t> host_sizes;
  for (const Pe pe : by_row_) {
    if (layout.host_of(pe) == pe) host_sizes.push_back(0);
    ++host_sizes.back();
  }

  const std::size_t width = ceil_sqrt(num_pes());
  const std::vector<std::size_t> groups = join_small_hosts(host_sizes, width);
  for (const std::size_t size : groups) {
    const bool is_cut = size > 2 * width || groups.size() == 1;
    const std::size_t rows = is_cut ? (size + width - 1) / width : 1;
    for (std::size_t row = 0; row < rows; ++row)
      row_begins_.push_back(row_begins_.back() + (size + rows - 1 - row) / rows);
  }

  for (std::size_t row = 0; row < num_rows(); ++row) {
    for (std::size_t at = row_begins_[row]; at < row_begins_[row + 1]; ++at) {
      places_[by_row_[at]] = {static_cast<std::uint16_t>(row),
                              static_cast<std::uint16_t>(at - row_begins_[row])};
    }
  }
}

std::vector<Pe> Grid::served_by(Pe pe) const {
  std::vector<Pe> served;
  const std::size_t step = row_of(pe).size();
  for (std::size_t row = 0; row < num_rows(); ++row) {
    for (std::size_t at = row_begins_[row] + column_of(pe); at < row_begins_[row + 1]; at += step)
      served.push_back(by_row_[at]);
  }
  std::ranges::sort(served);
  return served;
}

std::vector<Pe> Grid::neighbours_of(Pe pe) const {
  std::vector<Pe> neighbours = served_by(pe);
  for (const Pe other : row_of(pe)) {
    if (other != pe) neighbours.push_back(other);
  }
  std::ranges::sort(neighbours);
  return neighbours;
}

}  // namespace lamellar::detail
