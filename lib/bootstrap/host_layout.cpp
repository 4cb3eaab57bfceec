#include "lib/bootstrap/host_layout.hpp"

#include <cmath>
#include <numeric>
#include <utility>

namespace lamellar::detail {

HostLayout::HostLayout(std::vector<std::uint32_t> host_of)
    : host_of_(std::move(host_of)), all_pes_(host_of_.size()) {
  std::iota(all_pes_.begin(), all_pes_.end(), Pe{0});
  for (const Pe pe : all_pes_) {
    if (host_of_[pe] == pe) hosts_.push_back(host_of_[pe]);
  }
}

HostLayout HostLayout::in_blocks(std::size_t num_pes, std::size_t per_host) {
  std::vector<std::uint32_t> host_of(num_pes);
  for (Pe pe = 0; pe < num_pes; ++pe) host_of[pe] = static_cast<std::uint32_t>(pe - pe % per_host);
  return HostLayout(std::move(host_of));
}

std::vector<Pe> HostLayout::pes_on_host_of(Pe pe) const {
  std::vector<Pe> pes;
  for (const Pe other : all_pes_) {
    if (host_of_[other] == host_of_[pe]) pes.push_back(other);
  }
  return pes;
}

std::size_t ceil_sqrt(std::size_t number) noexcept {
  return static_cast<std::size_t>(std::ceil(std::sqrt(static_cast<double>(number))));
}

}  // namespace lamellar::detail
