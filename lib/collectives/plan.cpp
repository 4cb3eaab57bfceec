#include "lib/collectives/plan.hpp"

#include <bit>

namespace lamellar::detail {

Plan plan_dissemination(Pe rank, std::size_t size, std::size_t partners) {
  Plan plan;
  for (std::size_t stride = 1; stride < size; stride *= partners + 1) {
    Round& round = plan.emplace_back();
    for (std::size_t i = 1; i <= partners && i * stride < size; ++i) {
      round.send_to.push_back((rank + i * stride) % size);
    }
    round.arrivals = round.send_to.size();
  }
  return plan;
}

Plan plan_doubling(Pe rank, std::size_t size) {
  // The first ranks pair up, and the odd one stands for both, until a power of two is left.
  const std::size_t core = std::bit_floor(size);
  const std::size_t pairs = size - core;
  const bool paired = rank < 2 * pairs;
  const bool rests = paired && rank % 2 == 0;
  const std::size_t place = paired ? rank / 2 : rank - pairs;
  const Round idle;

  Plan plan;
  if (pairs != 0) {
    plan.push_back(rests ? Round{{rank + 1}} : paired ? Round{{}, 1, Merge::before} : idle);
  }
  for (std::size_t bit = 1; bit < core; bit *= 2) {
    const std::size_t other = place ^ bit;
    const Pe partner = other < pairs ? 2 * other + 1 : other + pairs;
    plan.push_back(rests ? idle
                         : Round{{partner}, 1, other < place ? Merge::before : Merge::after});
  }
  if (pairs != 0) {
    plan.push_back(rests ? Round{{}, 1, Merge::replace} : paired ? Round{{rank - 1}} : idle);
  }
  return plan;
}

}  // namespace lamellar::detail
