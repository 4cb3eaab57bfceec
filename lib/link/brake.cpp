#include "lib/link/brake.hpp"

#include <algorithm>
#include <utility>

#include "lib/support/tree.hpp"

namespace lamellar::detail {

Brake::Brake(Pe my_pe, std::size_t num_pes) {
  for (const Pe pe : tree_neighbours(my_pe, num_pes)) neighbours_.push_back({pe});
}

void Brake::on_word_from(Pe neighbour, bool on) noexcept {
  change(std::ranges::find(neighbours_, neighbour, &Neighbour::pe)->applications, on);
}

void Brake::change(std::int64_t& applications, bool on) noexcept {
  if (applications > 0) --reasons_;
  applications += on ? 1 : -1;
  if (applications > 0) ++reasons_;
  has_news_ = true;
}

void Brake::spread(FunctionRef<void(Pe, bool)> tell) {
  has_news_ = false;
  for (Neighbour& neighbour : neighbours_) {
    const bool on = reasons_ > (neighbour.applications > 0 ? 1U : 0U);
    if (std::exchange(neighbour.was_told_on, on) != on) tell(neighbour.pe, on);
  }
}

}  // namespace lamellar::detail
