#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lamellar::detail {

/// An access that the kernel refused.
struct Fault {
  std::uintptr_t address;
  std::uintptr_t stack_pointer;
};

/// From now on the process says its exit notice when it crashes or calls `exit`. `explain` sees
/// each segmentation fault first, and returns for those that are not its own; these go on to the
/// handler that the program had. Only the first call has an effect.
void watch_for_exit(void (*explain)(const Fault&) noexcept);

/// Gives the calling thread a stack for signal handlers, unless it has one.
class SignalStack {
 public:
  SignalStack();
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack();

 private:
  std::unique_ptr<std::byte[]> memory_;
};

}  // namespace lamellar::detail
