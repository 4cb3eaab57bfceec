#include "lib/support/fatal_signals.hpp"

#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <mutex>

#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

using SignalAction = struct sigaction;

void (*explain_fault)(const Fault&) noexcept = nullptr;
std::array<SignalAction, NSIG> programs_actions;

std::uintptr_t stack_pointer_in(const mcontext_t& registers) {
#ifdef __x86_64__
  return static_cast<std::uintptr_t>(registers.gregs[REG_RSP]);
#elif defined(__powerpc64__)
  return registers.gp_regs[1];
#else
  return registers.sp;
#endif
}

void on_fatal_signal(int number, siginfo_t* info, void* context) {
  const bool from_kernel = info->si_code > 0;
  if (number == SIGSEGV && from_kernel) {
    explain_fault({reinterpret_cast<std::uintptr_t>(info->si_addr),
                   stack_pointer_in(static_cast<const ucontext_t*>(context)->uc_mcontext)});
  }
  const SignalAction& action = programs_actions[static_cast<std::size_t>(number)];
  if (action.sa_handler == SIG_IGN && !from_kernel) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    if (InNetwork::is_inside()) sleep(1);
    announce_exit(ExitCause::signal, number);
    std::signal(number, SIG_DFL);
    std::raise(number);  // as this returns, so a core file shows the fault
    return;
  }
  const auto flags = static_cast<unsigned>(action.sa_flags);
  if ((flags & SA_RESETHAND) != 0) std::signal(number, SIG_DFL);
  (flags & SA_SIGINFO) != 0 ? action.sa_sigaction(number, info, context)
                            : action.sa_handler(number);
}

}  // namespace

void watch_for_exit(void (*explain)(const Fault&) noexcept) {
  static std::once_flag once;
  std::call_once(once, [explain] {
    explain_fault = explain;
    for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
      SignalAction& programs = programs_actions[static_cast<std::size_t>(number)];
      sigaction(number, nullptr, &programs);
      if (number != SIGSEGV && programs.sa_handler != SIG_DFL) continue;
      SignalAction ours{};
      ours.sa_sigaction = on_fatal_signal;
      ours.sa_mask = programs.sa_mask;
      ours.sa_flags = SA_SIGINFO | SA_ONSTACK | (programs.sa_flags & SA_NODEFER);
      sigaction(number, &ours, nullptr);
    }
    on_exit([](int status, void* /*unused*/) { announce_exit(ExitCause::exit, status); }, nullptr);
  });
}

SignalStack::SignalStack() {
  // The program's own handler runs here too.
  constexpr std::size_t size = std::size_t{256} << 10;
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
  memory_ = std::make_unique_for_overwrite<std::byte[]>(size);
  stack = {.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = size};
  sigaltstack(&stack, nullptr);
}

SignalStack::~SignalStack() {
  stack_t stack{};
  if (!memory_ || sigaltstack(nullptr, &stack) != 0 || stack.ss_sp != memory_.get()) return;
  stack.ss_flags = SS_DISABLE;
  sigaltstack(&stack, nullptr);
}

}  // namespace lamellar::detail
