#include "lib/link/in_place.hpp"

#include <atomic>
#include <string>

#include <lamellar/detail/support/checks.hpp>
#include <lamellar/error.hpp>

#include "lib/support/log.hpp"

namespace lamellar::detail {

std::unique_ptr<Segment> try_to_register(FunctionRef<std::unique_ptr<Segment>()> make) {
  LAMELLAR_ASSERT(held_locks::empty());
  try {
    return make();
  } catch (const OutOfMemory& error) {
    static std::atomic<bool> has_warned{false};
    if (!has_warned.exchange(true)) {
      log(LogLevel::warn,
          std::string("a large transfer passes through buffers, as ") + error.what());
    }
    return nullptr;
  }
}

}  // namespace lamellar::detail
