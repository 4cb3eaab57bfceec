#include "executor/fiber.hpp"

#include <cxxabi.h>
#include <sys/mman.h>

#include <utility>

// The bare switch, not boost::context::fiber: from Boost 1.88 that class saves the exception
// state itself and before it does not, whereas this behaves the same in every version.
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include <boost/context/detail/fcontext.hpp>
#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/posix.hpp"
#include "lib/support/sanitizers.hpp"

namespace lamellar::detail {
namespace {

namespace context = boost::context::detail;

/// It costs only addresses. A larger frame is caught if it is compiled with stack probes.
constexpr std::size_t guard_size = std::size_t{1} << 20;

constexpr std::size_t usual_most_mappings = 65530;

/// Boost's switch keeps each side's floating-point mode on x86-64, but not on aarch64.
[[gnu::always_inline]] inline void* jump(void* to, void* data) noexcept {
#ifndef __x86_64__
  const FloatModeScope keeps_own;
#endif
  return context::jump_fcontext(to, data).fctx;
}

std::atomic<std::size_t> stacks_in_process{0};

std::span<std::byte> map_stack(std::size_t size) {
  void* mapping = mmap(nullptr, guard_size + size, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (mapping != MAP_FAILED) {
    std::byte* stack = static_cast<std::byte*>(mapping) + guard_size;
    // With transparent huge pages the first touch would cost 2 MiB.
    madvise(stack, size, MADV_NOHUGEPAGE);
    if (mprotect(stack, size, PROT_READ | PROT_WRITE) == 0) return {stack, size};
    munmap(mapping, guard_size + size);
  }
  throw OutOfMemory(fmt::format(
      "cannot map another task stack of {} bytes: each waiting task or handler holds two "
      "mappings; let fewer wait at once, or raise the kernel's vm.max_map_count; under `ulimit "
      "-v`, lower LAMELLAR_STACK_SIZE",
      size));
}

}  // namespace

std::size_t Fiber::most_in_process(std::size_t stack_size) {
  static const std::size_t most_mappings = [] {
    std::size_t count = 0;
    return std::ifstream("/proc/sys/vm/max_map_count") >> count ? count : usual_most_mappings;
  }();
  rlimit addresses{};
  checked(getrlimit(RLIMIT_AS, &addresses), "read the limit on address space");
  // Half of the address space is left to the heaps and the program.
  return std::min<std::size_t>(most_mappings / 2,
                               addresses.rlim_cur / 2 / (guard_size + stack_size));
}

std::size_t Fiber::count_in_process() noexcept { return stacks_in_process; }

Fiber::Fiber(std::size_t stack_size)
    : stack_(map_stack(round_up(stack_size, page_size()))),
      thread_exceptions_(reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals())) {
  ++stacks_in_process;
  context_ = context::make_fcontext(
      stack_.data() + stack_.size(), stack_.size(),
      [](context::transfer_t from) { static_cast<Fiber*>(from.data)->run_tasks(from.fctx); });
  LAMELLAR_TSAN(sanitizer_.fiber = __tsan_create_fiber(0));
}

Fiber::~Fiber() {
  --stacks_in_process;
  LAMELLAR_TSAN(__tsan_destroy_fiber(sanitizer_.fiber));
  LAMELLAR_ASAN(__asan_unpoison_memory_region(stack_.data(), stack_.size()));
  munmap(stack_.data() - guard_size, guard_size + stack_.size());
}

bool Fiber::resume() noexcept {
  std::swap(*thread_exceptions_, other_exceptions_);
  LAMELLAR_ASAN(void* fake_stack = nullptr);
  LAMELLAR_ASAN(__sanitizer_start_switch_fiber(&fake_stack, stack_.data(), stack_.size()));
  void* const fiber = context_;
  LAMELLAR_TSAN(sanitizer_.scheduler = __tsan_get_current_fiber());
  LAMELLAR_TSAN(__tsan_switch_to_fiber(sanitizer_.fiber, 0));
  context_ = jump(fiber, this);
  LAMELLAR_ASAN(__sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr));
  std::swap(*thread_exceptions_, other_exceptions_);
  return task_ == nullptr;
}

void Fiber::suspend() noexcept {
  LAMELLAR_ASAN(__sanitizer_start_switch_fiber(&sanitizer_.fake_stack, sanitizer_.scheduler_stack,
                                               sanitizer_.scheduler_stack_size));
  void* const scheduler = context_;
  LAMELLAR_TSAN(__tsan_switch_to_fiber(sanitizer_.scheduler, 0));
  arrive(jump(scheduler, nullptr));
}

void Fiber::arrive(void* scheduler) noexcept {
  LAMELLAR_ASAN(__sanitizer_finish_switch_fiber(sanitizer_.fake_stack, &sanitizer_.scheduler_stack,
                                                &sanitizer_.scheduler_stack_size));
  context_ = scheduler;
}

void Fiber::run_tasks(void* scheduler) noexcept {
  arrive(scheduler);
  for (;;) {
    task_->float_mode.load();
    task_->run();
    task_ = nullptr;
    suspend();
  }
}

}  // namespace lamellar::detail
