// A program that a PE starts inherits the variables that give that PE its place in the job. The PE
// therefore marks them as taken, in one more variable, and such a program is a job of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lamellar::detail {

/// A set of variables that can give a process its place in a job.
enum class PlaceVariables : std::uint8_t {
  own,        ///< LAMELLAR_NUM_PES and its kin.
  launchers,  ///< Those of PMIx, PMI-2, Slurm and Open MPI.
};

/// Whether another process, which started this one, holds the place that these variables give.
bool place_is_taken(PlaceVariables variables);

/// Marks this process's place as taken, for as long as it lives.
class PlaceClaim {
 public:
  PlaceClaim();
  PlaceClaim(const PlaceClaim&) = delete;
  PlaceClaim& operator=(const PlaceClaim&) = delete;
  ~PlaceClaim();

 private:
  std::optional<std::string> inherited_;
};

}  // namespace lamellar::detail
