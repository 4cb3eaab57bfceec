#pragma once

#include <concepts>
#include <exception>

#include <lamellar/detail/messaging/reply.hpp>
#include <lamellar/future.hpp>

namespace lamellar::detail {

/// Parts that give nothing.
class Joined final : public JoinedState<void> {
  Unit join() override { return {}; }
};

/// The future of the parts that `start` adds. What it throws goes to the future too, as earlier
/// parts may still write to the caller's memory.
template <std::invocable<Joined&> Start>
Future<void> join_parts(const Start& start) {
  auto* const parts = new Joined;
  try {
    start(*parts);
    parts->finish_part();
  } catch (...) {
    parts->fail_part(std::current_exception());
  }
  return Future<void>(parts);
}

}  // namespace lamellar::detail
