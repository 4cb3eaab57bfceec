#pragma once

#include <cstdint>
#include <exception>
#include <initializer_list>
#include <string>
#include <utility>

#include <lamellar/detail/collectives/on_all.hpp>

namespace lamellar::detail {

/// How one member fared in its part of a collective call.
struct Outcome {
  std::exception_ptr error;
  std::uint64_t count = 0;
};

/// What all members learn from each other's outcomes.
struct Agreement {
  bool failed = false;
  bool out_of_memory = false;
  Pe rank = 0;              ///< The lowest that failed.
  std::string reason;       ///< The text of its exception.
  std::uint64_t count = 0;  ///< The sum of the counts up to that rank's, or of all.

  template <class Archive>
  void serialize(Archive& archive) {
    archive(failed, out_of_memory, rank, reason, count);
  }
};

/// Collective. Lets a call that failed on one member fail on all, instead of leaving them waiting.
Agreement agree(TeamState& team, Signature signature, const Outcome& own);

/// Collective. Throws CollectiveMismatch on all unless the members give the same numbers, each with
/// the name of what it counts.
void require_same(TeamState& team, Call call,
                  std::initializer_list<std::pair<const char*, std::uint64_t>> numbers);

}  // namespace lamellar::detail
