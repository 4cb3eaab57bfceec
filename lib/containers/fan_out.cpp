#include "lib/containers/fan_out.hpp"

#include <exception>
#include <utility>

#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {

void on_workers(const TeamState& team, std::size_t count, FunctionRef<void(std::size_t)> work) {
  on_workers(team, count, work, MainHelps::yes);
}

void on_workers(const TeamState& team, std::size_t count, FunctionRef<void(std::size_t)> work,
                MainHelps main_helps) {
  if (count == 1) return work(0);
  parallel_for(
      team.attribute<Messenger>().executor(), count, {},
      [&](std::uint64_t begin, std::uint64_t end) {
        for (std::size_t each = begin; each < end; ++each) work(each);
      },
      main_helps);
}

Future<void> start_all(FunctionRef<void(std::vector<Future<void>>&)> start) {
  std::vector<Future<void>> started;
  try {
    start(started);
  } catch (...) {
    std::erase_if(started, [](const Future<void>& each) { return !each.valid(); });
    if (started.empty()) throw;
    started.push_back(transform(ready_future<void>(), [error = std::current_exception()] {
      std::rethrow_exception(error);
    }));
  }
  return started.size() == 1 ? std::move(started.front()) : when_all(std::move(started));
}

}  // namespace lamellar::detail
