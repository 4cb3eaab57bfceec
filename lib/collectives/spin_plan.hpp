#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/fastbox.hpp"
#include "lib/collectives/plan.hpp"

namespace lamellar::detail {

/// A plan's sends and receives in one list, for `Collectives::spin`.
struct SpinPlan {
  struct Move {
    FastboxPair* fastbox;  ///< Null until the peer has one. Only `main` reads or writes it.
    Pe pe;                 ///< In the world.
    std::uint32_t tag;
    std::uint32_t round;
    /// The round's receives from this one on; 0 for a send.
    std::uint32_t awaited;
    const SendRecv* planned;
  };

  SpinPlan(const Plan& plan, const TeamState& team) : plan(plan) {
    for (std::uint32_t round = 0; round < plan.size(); ++round) {
      const auto add = [&](const SendRecv& move, std::size_t awaited) {
        moves.push_back({nullptr, team.member(move.peer), move.tag, round,
                         static_cast<std::uint32_t>(awaited), &move});
      };
      for (const SendRecv& move : plan[round].sends) add(move, 0);
      std::size_t awaited = plan[round].receives.size();
      for (const SendRecv& move : plan[round].receives) add(move, awaited--);
    }
  }

  const Plan& plan;
  std::vector<Move> moves;
};

}  // namespace lamellar::detail
