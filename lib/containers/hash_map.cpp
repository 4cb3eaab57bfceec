#include <atomic>
#include <bit>

#include <lamellar/detail/map_part.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {

// One worker has only the standby thread to share with, and keeps its one lock for a whole run.
std::size_t count_shards(const Group& group) {
  const std::size_t workers = group.messenger->executor().options().workers;
  return workers == 1 ? 1 : std::bit_ceil(4 * workers);
}

std::uint64_t new_salt() noexcept {
  static std::atomic<std::uint64_t> next{0};
  return next++;
}

std::uint64_t between_visits(Group& group, Call call, FunctionRef<void()> begin,
                             FunctionRef<std::uint64_t()> work) {
  quiesce(group, call);
  on_all(group, {.call = call}, [&] {
    begin();
    return 0U;
  });
  const std::uint64_t sum = on_all(group, {.call = call}, work);
  if (call == Call::map_for_each || call == Call::map_erase_if) quiesce(group, call);
  return sum;
}

void catch_up(const Group& group) { group.messenger->catch_up(); }

}  // namespace lamellar::detail
