// The runtime's own waits in the body of a `for_each`. Unlike the program's, they must not let a
// visitor change the loop's entry.
#pragma once

#include <algorithm>
#include <chrono>

#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/detail/support/scopes.hpp>
#include <lamellar/task.hpp>

#include "executor/waiter.hpp"

namespace lamellar::detail {

/// Null unless the caller is the body of a loop that may wait.
inline Reservation* entry_of_waiting_loop() noexcept {
  const NoSuspendScope* const scope = current_no_suspend_scope;
  return scope != nullptr && NoSuspendScope::may_wait() ? scope->reservation() : nullptr;
}

/// Calls `wait` with the loop's lock released. It must end even if no visit of the entry does.
inline void keeping_entry(Reservation& entry, FunctionRef<void()> wait) {
  entry.is_held = true;
  {
    const NoSuspendScope::Pause pause;
    wait();
  }
  entry.is_held = false;
}

/// Such a wait for room in a queue, which gives up once a visit wants the entry. After ten seconds
/// it acts as if one did, since the queue may be waiting for what the body has yet to send. `call`
/// is a literal that names it in stall reports.
inline void sleep_while(Reservation& entry, const char* call, FunctionRef<bool()> is_full) {
  using namespace std::chrono_literals;
  keeping_entry(entry, [&] {
    const WaitSite site(call);
    const LongWait stalls;
    const Deadline start = Clock::now();
    while (!entry.is_wanted && is_full()) {
      const Clock::duration waited = Clock::now() - start;
      if (waited >= 10s) entry.is_wanted = true;
      sleep_for(std::clamp<Clock::duration>(waited / 8, 50us, 2ms));
    }
  });
}

}  // namespace lamellar::detail
