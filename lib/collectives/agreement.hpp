#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include <lamellar/detail/collective.hpp>

namespace lamellar::detail {

/// How one member fared in its part of a collective call.
struct Outcome {
  std::exception_ptr error;
  std::uint64_t count = 0;
};

/// What all members learn from each other's outcomes.
struct Verdict {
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
Verdict agree(Group& group, Signature signature, const Outcome& own);

}  // namespace lamellar::detail
