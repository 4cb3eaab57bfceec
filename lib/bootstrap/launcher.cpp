#include "lib/bootstrap/launcher.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <numeric>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/bootstrap/host_star.hpp"
#include "lib/bootstrap/kvs_bootstrap.hpp"
#include "lib/bootstrap/pmi_bootstrap.hpp"
#include "lib/support/bytes.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/features.hpp"
#include "lib/support/parent_pe.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar::detail {
namespace {

class SingleBootstrap final : public Bootstrap {
 public:
  SingleBootstrap() : Bootstrap(0, 1) {}
  std::vector<std::string> exchange(const Request& request) override {
    return values_for(0, {&request, 1});
  }
};

/// PEs on one host that know their ranks and a common job id.
class HostBootstrap final : public Bootstrap {
 public:
  HostBootstrap(const std::string& job_id, Pe my_pe, std::size_t num_pes, Seconds timeout)
      : Bootstrap(my_pe, num_pes), star_(star_name(job_id), all_pes(num_pes), my_pe, timeout) {}

  std::vector<std::string> exchange(const Request& request) override {
    const auto answer_all = [](std::span<std::string> all) {
      std::vector<Request> requests;
      for (const std::string& bytes : all) requests.push_back(from_bytes<Request>(bytes));
      for (Pe pe = 0; pe < all.size(); ++pe) all[pe] = to_bytes(values_for(pe, requests));
    };
    return from_bytes<std::vector<std::string>>(star_.ask_hub(to_bytes(request), answer_all));
  }

 private:
  /// A program may make one World after another, and a fast PE must not join the old one.
  static std::string star_name(const std::string& job_id) {
    static std::atomic<unsigned> worlds{0};
    return fmt::format("{}/{}", worlds++, job_id);
  }

  static std::vector<Pe> all_pes(std::size_t count) {
    std::vector<Pe> pes(count);
    std::iota(pes.begin(), pes.end(), Pe{0});
    return pes;
  }

  HostStar star_;
};

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The LAMELLAR_ variables say that this is one PE of several.
bool names_a_place(const Config& config) {
  if (!config.num_pes) {
    if (!config.pe_id && config.kvs_address.empty()) return false;
    throw ConfigError(fmt::format("LAMELLAR_{} is set, so LAMELLAR_NUM_PES must be too",
                                  config.pe_id ? "PE_ID" : "KVS_ADDRESS"));
  }
  const std::size_t num_pes = *config.num_pes;
  if (config.pe_id >= num_pes) {
    throw ConfigError(
        fmt::format("LAMELLAR_PE_ID={} is not valid; allowed: 0 to {}, as LAMELLAR_NUM_PES={}",
                    config.pe_id.value_or(0), num_pes - 1, num_pes));
  }
  if (num_pes > 1 && (!config.pe_id || config.job_id.empty())) {
    throw ConfigError(fmt::format("LAMELLAR_NUM_PES={}, so LAMELLAR_{} must be set too", num_pes,
                                  config.pe_id ? "JOB_ID" : "PE_ID"));
  }
  return num_pes > 1;
}

/// Throws if a launcher says that this is one task of several. SLURM_NTASKS is not asked: a batch
/// script has it with no step.
void require_only_task() {
  struct Counted {
    const char* size;
    const char* rank;
  };
  constexpr std::array<Counted, 3> launchers{{{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                              {"PMI_SIZE", "PMI_RANK"},
                                              {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}}};
  const auto* const found =
      std::ranges::find_if(launchers, [](Counted each) { return !variable(each.size).empty(); });
  if (found == launchers.end() || parse_count(variable(found->size)) == 1) return;
  const char* const fix = features::pmix && features::pmi2
                              ? "start it with `srun --mpi=pmix` or `srun --mpi=pmi2`"
                          : features::pmix ? "start it with `srun --mpi=pmix`"
                          : features::pmi2 ? "start it with `srun --mpi=pmi2`"
                                           : "build lamellar with PMIx or PMI-2";
  throw_on_all<ConfigError>(fmt::format("this is one of {} tasks ({}), but the launcher gives them "
                                        "no way to meet that this build can use; {}, or set "
                                        "LAMELLAR_KVS_ADDRESS, NUM_PES, PE_ID and JOB_ID; for jobs "
                                        "of one PE, set LAMELLAR_NUM_PES=1",
                                        variable(found->size), found->size, fix),
                            parse_count(variable(found->rank)).value_or(0) == 0);
}

/// Whether this process was started through PMI-2, by one that had a PMIx rank: Hydra's proxy on a
/// node, or a script that an earlier step submitted.
bool is_pmix_inherited() {
  if (variable("PMI_FD").empty()) return false;
  if (!variable("MPI_LOCALNRANKS").empty() && variable("OMPI_COMM_WORLD_SIZE").empty()) return true;
  const std::string_view name = variable("PMIX_NAMESPACE");
  return name.starts_with("slurm.pmix.") &&
         name !=
             fmt::format("slurm.pmix.{}.{}", variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID"));
}

}  // namespace

std::string_view describe(Launcher launcher) {
  constexpr std::array names{"none", "lamellar-run or a loop", "key-value store", "PMIx", "PMI-2"};
  return names.at(static_cast<std::size_t>(launcher));
}

// Never by SLURM_PROCID, which under an mpiexec is the number of the node.
Launcher detect_launcher(const Config& config) {
  if (names_a_place(config))
    return config.kvs_address.empty() ? Launcher::one_host : Launcher::store;
  if (config.num_pes || place_is_taken(PlaceVariables::launchers)) return Launcher::none;
  if (features::pmix && !variable("PMIX_RANK").empty() && !is_pmix_inherited())
    return Launcher::pmix;
  if (features::pmi2 && !variable("PMI_FD").empty()) return Launcher::pmi2;
  require_only_task();
  return Launcher::none;
}

std::unique_ptr<Bootstrap> join_job(const Config& config) {
  const Seconds timeout(config.startup_timeout);
  const Pe my_pe = config.pe_id.value_or(0);
  const std::size_t num_pes = config.num_pes.value_or(1);
  const Launcher launcher = detect_launcher(config);
  if constexpr (features::pmix) {
    if (launcher == Launcher::pmix) return join_by_pmi(open_pmix, timeout);
  }
  if constexpr (features::pmi2) {
    if (launcher == Launcher::pmi2) return join_by_pmi(open_pmi2, timeout);
  }
  if (launcher == Launcher::store)
    return join_by_address(config.kvs_address, config.job_id, my_pe, num_pes, timeout);
  if (launcher == Launcher::one_host)
    return std::make_unique<HostBootstrap>(config.job_id, my_pe, num_pes, timeout);
  return std::make_unique<SingleBootstrap>();
}

}  // namespace lamellar::detail
