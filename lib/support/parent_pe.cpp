#include "lib/support/parent_pe.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <span>
#include <sstream>

#include <fmt/format.h>

#include "lib/support/hash.hpp"

namespace lamellar::detail {
namespace {

/// For each process above this one that has a World: its id, and a hash of each set of variables.
constexpr const char* claim_variable = "_LAMELLAR_PLACE_TAKEN";

std::uint64_t hash_of(PlaceVariables variables) {
  constexpr std::array own{"LAMELLAR_NUM_PES", "LAMELLAR_PE_ID", "LAMELLAR_JOB_ID",
                           "LAMELLAR_KVS_ADDRESS"};
  constexpr std::array launchers{"PMIX_NAMESPACE",
                                 "PMIX_RANK",
                                 "PMI_FD",
                                 "PMI_RANK",
                                 "PMI_SIZE",
                                 "PMI_JOBID",
                                 "SLURM_JOB_ID",
                                 "SLURM_STEP_ID",
                                 "SLURM_PROCID",
                                 "OMPI_COMM_WORLD_RANK",
                                 "OMPI_COMM_WORLD_SIZE"};
  using Names = std::span<const char* const>;
  std::string values;
  for (const char* const name : variables == PlaceVariables::own ? Names(own) : Names(launchers)) {
    const char* const value = std::getenv(name);
    values.append(value != nullptr ? value : "").push_back('\0');
  }
  return stable_hash(values);
}

}  // namespace

bool place_is_taken(PlaceVariables variables) {
  const char* const claims = std::getenv(claim_variable);
  std::istringstream in(claims != nullptr ? claims : "");
  pid_t holder = 0;
  for (std::array<std::uint64_t, 2> hashes{}; in >> holder >> hashes[0] >> hashes[1];) {
    if (holder != getpid() && hashes.at(static_cast<std::size_t>(variables)) == hash_of(variables))
      return true;
  }
  return false;
}

PlaceClaim::PlaceClaim() {
  if (const char* const claims = std::getenv(claim_variable)) inherited_ = claims;
  const std::string own = fmt::format("{} {} {} ", getpid(), hash_of(PlaceVariables::own),
                                      hash_of(PlaceVariables::launchers));
  setenv(claim_variable, (own + inherited_.value_or("")).c_str(), 1);
}

PlaceClaim::~PlaceClaim() {
  inherited_ ? setenv(claim_variable, inherited_->c_str(), 1) : unsetenv(claim_variable);
}

}  // namespace lamellar::detail
