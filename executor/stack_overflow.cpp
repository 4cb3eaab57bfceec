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
std::array<char, 64> line_start{};
std::array<char, 192> line_end{};

template <std::size_t Size>
void store(std::array<char, Size>& place, std::string_view text) {
  place = {};
  text.copy(place.data(), Size - 1);
}

// An overflow touches memory below the stack, and no further below the stack pointer than a push
// or a probe reaches. That also knows a frame which has leapt over the guard.
void explain_overflow(const Fault& fault) noexcept {
  constexpr std::uintptr_t reach = std::uintptr_t{64} << 10;
  const Worker* const worker = Worker::current();
  if (worker == nullptr || worker->fiber() == nullptr) return;
  const auto bottom = reinterpret_cast<std::uintptr_t>(worker->fiber()->stack().data());
  if (fault.address >= bottom || fault.address + reach < fault.stack_pointer) return;
  const char* const handler = worker->handler_name();
  if (handler == nullptr) fail_in_signal_handler({line_start.data(), "a task", line_end.data()});
  fail_in_signal_handler({line_start.data(), "the handler ", handler, line_end.data()});
}

}  // namespace

void report_stack_overflows(std::size_t stack_size) {
  const std::string empty_line = log_line(LogLevel::error, "");
  store(line_start, empty_line.substr(0, empty_line.size() - 1));
  store(line_end, fmt::format(" overflowed its stack of {}; raise LAMELLAR_STACK_SIZE, or keep "
                              "large data off the stack\n",
                              format_size(stack_size)));

  watch_for_exit(explain_overflow);
}

}  // namespace lamellar::detail
