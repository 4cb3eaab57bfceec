#include "lib/bootstrap/bootstrap.hpp"

#include <atomic>
#include <cstdlib>
#include <numeric>

#include <fmt/core.h>

#include <lamellar/error.hpp>

#include "lib/bootstrap/host_star.hpp"

namespace lamellar::detail {
namespace {

class SingleBootstrap final : public Bootstrap {
 public:
  SingleBootstrap() : Bootstrap(0, 1) {}
  std::vector<std::string> all_gather(const std::string& bytes) override { return {bytes}; }
};

/// PEs on one host that know their ranks and a common job id.
class HostBootstrap final : public Bootstrap {
 public:
  HostBootstrap(const std::string& job_id, Pe my_pe, std::size_t num_pes, Seconds timeout)
      : Bootstrap(my_pe, num_pes), star_(star_name(job_id), all_pes(num_pes), my_pe, timeout) {}

  std::vector<std::string> all_gather(const std::string& bytes) override {
    std::vector<std::string> all;
    for (Packet& packet : star_.all_gather(bytes, {})) all.push_back(std::move(packet.bytes));
    return all;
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

}  // namespace

std::unique_ptr<Bootstrap> join_job(const Config& config) {
  if (!config.num_pes) {
    if (config.pe_id) throw ConfigError("LAMELLAR_PE_ID is set, so LAMELLAR_NUM_PES must be too");
    for (const char* launcher : {"PMIX_RANK", "PMI_FD", "SLURM_STEP_NUM_TASKS"}) {
      if (std::getenv(launcher) == nullptr) continue;
      throw ConfigError(fmt::format(
          "{} is set, but this version cannot be started by srun or mpirun; use lamellar-run",
          launcher));
    }
    return std::make_unique<SingleBootstrap>();
  }
  const std::size_t num_pes = *config.num_pes;
  if (config.pe_id >= num_pes) {
    throw ConfigError(
        fmt::format("LAMELLAR_PE_ID={} is not valid; allowed: 0 to {}, as "
                    "LAMELLAR_NUM_PES={}",
                    config.pe_id.value_or(0), num_pes - 1, num_pes));
  }
  if (num_pes == 1) return std::make_unique<SingleBootstrap>();
  if (!config.pe_id || config.job_id.empty()) {
    throw ConfigError(fmt::format("LAMELLAR_NUM_PES={}, so LAMELLAR_{} must be set too", num_pes,
                                  config.pe_id ? "JOB_ID" : "PE_ID"));
  }
  return std::make_unique<HostBootstrap>(config.job_id, *config.pe_id, num_pes,
                                         Seconds(config.startup_timeout));
}

}  // namespace lamellar::detail
