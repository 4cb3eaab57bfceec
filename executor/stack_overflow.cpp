#include "executor/stack_overflow.hpp"

#include <array>

#include <fmt/format.h>

#include "executor/worker.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/fatal_signals.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar::detail {
namespace {

// Written beforehand, as the task may have been inside the allocator.
std::array<char, 256> overflow_line{};

// An overflow touches memory below the stack, and no further below the stack pointer than a push
// or a probe reaches. That also knows a frame which has leapt over the guard.
void explain_overflow(const Fault& fault) noexcept {
  constexpr std::uintptr_t reach = std::uintptr_t{64} << 10;
  const Worker* const worker = Worker::current();
  if (worker == nullptr || worker->fiber() == nullptr) return;
  const auto bottom = reinterpret_cast<std::uintptr_t>(worker->fiber()->stack().data());
  if (fault.address < bottom && fault.address + reach >= fault.stack_pointer)
    fail_in_signal_handler(overflow_line.data());
}

}  // namespace

void report_stack_overflows(std::size_t stack_size) {
  overflow_line = {};
  log_line(LogLevel::error, fmt::format("a task or handler overflowed its stack of {}; raise "
                                        "LAMELLAR_STACK_SIZE, or keep large data off the stack",
                                        format_size(stack_size)))
      .copy(overflow_line.data(), overflow_line.size() - 1);
  watch_for_demise(explain_overflow);
}

}  // namespace lamellar::detail
