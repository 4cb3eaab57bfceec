#include <algorithm>
#include <array>
#include <span>

#include <fmt/format.h>

#include <lamellar/detail/support/checks.hpp>

#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

struct RankedAddress {
  const void* lock;
  LockRank rank;
};

/// Plain data, as locks are also taken while a thread's other variables are being destroyed.
struct ThreadsLocks {
  std::span<RankedAddress> held() noexcept { return std::span(entries).first(count); }

  // Few, as a library that is loaded late gets little thread-local memory.
  std::array<RankedAddress, 16> entries{};
  std::size_t count = 0;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadsLocks threads_locks;

[[noreturn]] void fail_check(std::string_view reason) noexcept {
  threads_locks.count = 0;  // reporting takes locks too
  fail(fmt::format("internal error: {}", reason));
}

}  // namespace

void held_locks::check_order(const void* lock, LockRank rank) noexcept {
  if (contains(lock)) fail_check("a thread waits for a lock that it holds");
  for (const RankedAddress& held : threads_locks.held()) {
    if (held.rank < rank) continue;
    fail_check(fmt::format("a thread takes a lock of rank {} while it holds one of rank {}",
                           static_cast<int>(rank), static_cast<int>(held.rank)));
  }
}

void held_locks::add(const void* lock, LockRank rank) noexcept {
  threads_locks.entries.at(threads_locks.count++) = {lock, rank};
}

void held_locks::remove(const void* lock) noexcept {
  const auto held = threads_locks.held();
  const auto found = std::ranges::find(held, lock, &RankedAddress::lock);
  if (found != held.end()) *found = held[--threads_locks.count];
}

bool held_locks::contains(const void* lock) noexcept {
  return std::ranges::count(threads_locks.held(), lock, &RankedAddress::lock) != 0;
}

bool held_locks::empty() noexcept { return threads_locks.count == 0; }

void fail_assertion(const char* condition, const char* file, int line) noexcept {
  fail_check(fmt::format("{}:{}: `{}` does not hold", file, line, condition));
}

}  // namespace lamellar::detail
