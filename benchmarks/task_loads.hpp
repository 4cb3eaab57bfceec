#pragma once

#include <cstdint>

// The work that the executor and oneTBB are both given.
namespace bench {

inline constexpr unsigned fibonacci_of = 28;
inline constexpr std::uint64_t fibonacci_result = 317'811;

inline constexpr std::size_t uneven_steps = 100'000;

/// Most steps are short, but they grow towards the end and one in a thousand is long.
[[gnu::noinline]] inline std::uint64_t uneven_work(std::size_t step) {
  std::uint64_t value = step;
  for (std::size_t left = step % 1000 == 0 ? step : step / 200; left > 0; --left)
    value = value * value + 1;
  return value | 1;
}

}  // namespace bench
